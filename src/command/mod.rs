//! The commands as a client sees them: grammar in, replies out.

mod bans;
mod check;
mod counting;
mod customers;
mod grammar;
mod held;
mod inspect;
mod leases;
mod limits;
mod line;
mod policies;
mod reply;
mod reports;
mod resolve;
mod serve;
pub mod syntax;
pub mod table;
mod throttle;
mod zones;

use std::cell::{Cell, Ref, RefCell};
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;

pub use held::Held;
pub use line::Standing;
pub use policies::Policies;
pub use reply::Output;

use crate::account::{Account, Id};
use crate::engine::{self, Workspace};
use crate::error::{Error, Quoted, Result};
use crate::keyspace::{Keyspace, Write};
use crate::stats::{Event, Stats};
use crate::units::Instant;
use crate::words::is;
use resolve::KnownPlans;
use table::{Action, COMMANDS};
use zones::Zones;

/// One call's view of the server.
pub trait Client: Keyspace + Output {
    /// The server's clock, as read once for this call.
    fn now(&self) -> Instant;

    /// The caller's ACL user, if it is a client with one.
    fn user(&self) -> Option<Vec<u8>>;

    /// Whether the reply can be held back, which it cannot in `MULTI` or a script.
    fn can_hold(&self) -> bool;

    /// Sends `reply` when it is due, in place of replying now.
    fn hold(&self, key: &Self::Arg, reply: Held);

    /// Refuses the clients that are held on `key` in this database, for a ban that ends at `until`.
    fn refuse_held(&self, key: &Self::Arg, until: Instant);

    /// Refuses the clients that are held on `key` under an `id` that has been cancelled.
    fn cancel_held(&self, key: &Self::Arg, id: Id);

    /// The private ids of the held clients that have left `key` before their turns.
    fn departed(&self, key: &Self::Arg) -> Vec<Id>;

    /// Forgets those, once their turns have been cancelled.
    fn forget_departed(&self, key: &Self::Arg, ids: &[Id]);

    /// Whether anyone waits for a place on `key`.
    fn has_line(&self, key: &Self::Arg) -> bool;

    /// Has the first in `key`'s line run again after this call, which may have let it go.
    fn wake_line(&self, key: &Self::Arg);

    /// Refuses the client that is in `key`'s line under `id`, and says whether there was one.
    fn cancel_in_line(&self, key: &Self::Arg, id: Id) -> bool;

    /// Where this call stands, if it is that of a client in line and is being run again.
    fn standing(&self) -> Option<Standing>;

    /// Runs such a call again by `next_look`, in place of replying now.
    fn stay_in_line(&self, next_look: Instant);
}

/// All that the module keeps between calls. Limits are not here but in the keyspace.
///
/// Another module can call us back while we touch a key, so no part is borrowed at such a time.
#[derive(Default)]
pub struct Module {
    zones: Zones,
    policies: RefCell<Rc<Policies>>,
    known_plans: KnownPlans,
    stats: RefCell<Stats>,
    /// Taken for the length of a call.
    workspace: Cell<Option<Box<Workspace>>>,
    hasher: RandomState,
    /// The last id that was made for a call without one. They count up from a random start.
    private_id: Cell<Option<u64>>,
}

impl Module {
    /// For tests: runs the call `words`, whose first word names the command. A server, which knows
    /// the command already, enters at `execute`.
    pub fn call<C: Client>(&self, client: &mut C, words: &[C::Arg]) -> Result<()> {
        let name = words.first().map_or(&[][..], AsRef::as_ref);
        match COMMANDS.iter().find(|command| is(name, command.name)) {
            Some(command) => self.execute(command.action, client, &words[1..]),
            None => Err(Error::new(format_args!("unknown command {}", Quoted(name)))),
        }
    }

    /// For tests: sets the policies from their text, as `CONFIG SET` would.
    pub fn configure(&self, text: &[u8], now: Instant) -> Result<()> {
        self.set_policies(self.parse_policies(text)?, now);
        Ok(())
    }

    /// Runs a command and replies. On an error it has changed nothing and sent nothing.
    pub(crate) fn execute<C: Client>(
        &self,
        action: Action,
        client: &mut C,
        args: &[C::Arg],
    ) -> Result<()> {
        let result = match action {
            Action::Limit(family) => limits::one_limit(self, client, family, args),
            Action::Take => limits::take(self, client, args),
            Action::Mtake => limits::mtake(self, client, args),
            Action::Check { read_only } => check::check(self, client, read_only, args),
            Action::Ban => bans::ban(self, client, args),
            Action::Unban => bans::unban(self, client, args),
            Action::Assign => customers::assign(self, client, args),
            Action::Unassign => customers::unassign(self, client, args),
            Action::Grant => customers::grant(self, client, args),
            Action::Revoke => customers::revoke(self, client, args),
            Action::Reset => customers::reset(self, client, args),
            Action::Acquire => leases::acquire(self, client, args),
            Action::Release => leases::release(self, client, args),
            Action::Throttle => throttle::throttle(self, client, args),
            Action::Policy => policies::command::policy(self, client, args),
            Action::Inspect => inspect::inspect(client, args),
            Action::Top => reports::top(&self.stats(), client, args),
            Action::Usage => reports::usage(self, client, args),
            Action::Events => reports::events(&self.stats(), client, args),
        };
        result.inspect_err(|_| self.stats.borrow_mut().count_error())
    }

    pub(crate) fn parse_policies(&self, text: &[u8]) -> Result<Policies> {
        Policies::parse(text, &self.zones)
    }

    pub(crate) fn set_policies(&self, policies: Policies, now: Instant) {
        if policies.text() != self.policies().text() {
            self.stats.borrow_mut().set_policies(policies.names(), now);
            self.policies.replace(Rc::new(policies));
            self.known_plans.forget();
        }
    }

    pub(crate) fn policies(&self) -> Rc<Policies> {
        Rc::clone(&self.policies.borrow())
    }

    pub(crate) fn stats(&self) -> Ref<'_, Stats> {
        self.stats.borrow()
    }

    /// Changes the account in `key` by hand, after cancelling the turns of clients that have left it.
    pub(crate) fn edit<C: Client, T>(
        &self,
        client: &mut C,
        key: &C::Arg,
        change: impl FnOnce(&mut Account) -> Result<T>,
    ) -> Result<T> {
        let (departed, now) = (client.departed(key), client.now());
        let result =
            self.with_write(|write| engine::edit(client, key, &departed, now, write, change))?;
        if !departed.is_empty() {
            client.forget_departed(key, &departed);
        }
        client.wake_line(key);
        Ok(result)
    }

    /// Sends the event for such a change, with the caller's ACL user.
    fn announce(&self, client: &impl Client, event: Event) {
        self.stats.borrow_mut().send(event.by(client.user().as_deref()));
    }

    fn private_id(&self) -> Id {
        let id = self.private_id.get().unwrap_or_else(|| self.hasher.hash_one(())).wrapping_add(1);
        self.private_id.set(Some(id));
        Id(id)
    }

    /// Lends the buffer for a write to one key.
    fn with_write<T>(&self, work: impl FnOnce(&mut Write) -> T) -> T {
        self.with_workspace(|workspace| work(&mut workspace.writes[0]))
    }

    /// A call that another module makes from inside one of ours gets a workspace of its own.
    fn with_workspace<T>(&self, work: impl FnOnce(&mut Workspace) -> T) -> T {
        let mut workspace = self.workspace.take().unwrap_or_default();
        let result = work(&mut workspace);
        self.workspace.set(Some(workspace));
        result
    }
}

#[cold]
fn wrong_arity(arguments: &str) -> Error {
    Error::new(format_args!("wrong number of arguments: expected {arguments}"))
}
