/* A module that takes the name CL.THROTTLE, and replies "rival". */
typedef int (*Command)(void *ctx, void **argv, int argc);

static void (*set_attributes)(void *ctx, const char *name, int version, int api_version);
static int (*create_command)(void *ctx, const char *name, Command run, const char *flags, int first, int last, int step);
static int (*reply)(void *ctx, const char *text);

static int throttle(void *ctx, void **argv, int argc) {
    (void)argv, (void)argc;
    return reply(ctx, "rival");
}

int RedisModule_OnLoad(void *ctx) {
    /* A context starts with the function that looks up the rest of the API. */
    int (*get_api)(const char *name, void *place) = *(void **)ctx;
    get_api("RedisModule_SetModuleAttribs", &set_attributes);
    get_api("RedisModule_CreateCommand", &create_command);
    get_api("RedisModule_ReplyWithSimpleString", &reply);
    set_attributes(ctx, "rival", 1, 1);
    return create_command(ctx, "cl.throttle", throttle, "write", 1, 1, 1);
}
