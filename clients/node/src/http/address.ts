import type { IncomingMessage } from "node:http";
import { isIP, isIPv4 } from "node:net";
import ipaddr from "ipaddr.js";

const MAPPED = "::ffff:";
const NAT64 = ipaddr.IPv6.parseCIDR("64:ff9b::/96");

/**
 * One key for each caller: an IPv4 address, or the network of an IPv6 one, since its owner holds all of that.
 * An IPv4 address inside an IPv6 one, mapped or by NAT64, counts as itself. A port and a zone are dropped.
 * Text that is no address throws.
 */
export function addressKey(address: string, ipv6Prefix = 56): string {
  // The forms that a socket gives for IPv4 need no parsing.
  const unmapped = address.startsWith(MAPPED) ? address.slice(MAPPED.length) : address;
  if (isIPv4(unmapped)) return unmapped;
  const host = address
    .trim()
    .replace(/^\[(.*)\](?::\d+)?$|^([^:]*):\d+$/, "$1$2")
    .replace(/%.*/, "");
  if (!isIP(host)) throw new TypeError(`not an IP address: ${JSON.stringify(address)}`);
  const ip = ipaddr.process(host);
  if (ip.kind() === "ipv4") return ip.toString();
  if (ip.match(NAT64)) return ip.toByteArray().slice(12).join(".");
  return `${ipaddr.IPv6.networkAddressFromCIDR(`${host}/${ipv6Prefix}`).toRFC5952String()}/${ipv6Prefix}`;
}

type Addressed = Pick<IncomingMessage, "socket"> & { ip?: string };

/** The `addressKey` of Express's `ip`, or else of the peer. Callers with no IP address share "unknown". */
export function clientAddress(request: Addressed): string {
  try {
    return addressKey(addressOf(request));
  } catch {
    return "unknown";
  }
}

/** `clientAddress`, which warns once if the address looks like a proxy's: all its callers would share a limit. */
export function watchfulClientAddress(): (request: Addressed & Pick<IncomingMessage, "headers">) => string {
  let hasWarned = false;
  return (request) => {
    const forwarded = request.headers["x-forwarded-for"];
    if (forwarded && !hasWarned && !String(forwarded).includes(addressOf(request) || "unknown")) {
      hasWarned = true;
      console.warn(
        `redis-ratelimit: ignoring X-Forwarded-For from ${clientAddress(request)}, so its callers share one limit. ` +
          `If that is your proxy, name it in Express's "trust proxy", or pass a key function.`,
      );
    }
    return clientAddress(request);
  };
}

function addressOf(request: Addressed): string {
  return request.ip ?? request.socket.remoteAddress ?? "";
}
