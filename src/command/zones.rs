//! Time zones by IANA name, each read from the system's database once.

use std::cell::RefCell;
use std::collections::BTreeMap;

use arrayvec::ArrayString;
use jiff::tz::{TimeZone, TimeZoneDatabase};

use crate::error::{Error, Result};

/// Twice the longest name in the database.
const MAX_NAME_BYTES: usize = 64;

type Name = ArrayString<MAX_NAME_BYTES>;

pub struct Zones {
    database: TimeZoneDatabase,
    /// Every name in the database, in lower case, and its zone once a rule has used it. The
    /// database's own cache would go back to the disk, both for old entries and for unknown names.
    known: RefCell<BTreeMap<Box<str>, Option<TimeZone>>>,
}

impl Default for Zones {
    fn default() -> Self {
        let database = TimeZoneDatabase::from_env();
        let names = database.available().map(|name| name.as_str().to_ascii_lowercase());
        // `localtime` is a link to the machine's own zone, on which nodes need not agree.
        let known =
            names.filter(|name| name != "localtime").map(|name| (name.into(), None)).collect();
        Self { database, known: RefCell::new(known) }
    }
}

impl Zones {
    pub fn get(&self, word: &[u8]) -> Result<TimeZone> {
        self.find(word).ok_or_else(|| {
            let accepted = match self.known.borrow().is_empty() {
                true => "an IANA name, but this server has no time zone database (install tzdata)",
                false => "an IANA name such as Europe/Paris or UTC",
            };
            Error::invalid("TZ zone", word, accepted)
        })
    }

    fn find(&self, word: &[u8]) -> Option<TimeZone> {
        // First, so that a huge word is not read as text.
        if word.len() > MAX_NAME_BYTES {
            return None;
        }
        let mut name = Name::from(str::from_utf8(word).ok()?).ok()?;
        name.make_ascii_lowercase();
        let mut known = self.known.borrow_mut();
        let zone = known.get_mut(name.as_str())?;
        if zone.is_none() {
            *zone = self.database.get(&name).ok();
        }
        zone.clone()
    }
}
