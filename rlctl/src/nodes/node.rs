//! One node, whether or not it answers.

use std::thread::{self, JoinHandle};

use super::survey::Survey;
use super::target::Address;
use super::{Failure, Link, Target, Trouble};

type Contact = Result<(Link, Survey), Trouble>;

pub struct Node {
    pub name: String,
    /// Those under which the other nodes know it.
    pub(super) addresses: Vec<Address>,
    target: Target,
    contact: Contact,
    /// Runs apart, so that a node that hangs holds up only the round in which it is lost.
    reconnecting: Option<JoinHandle<Contact>>,
}

impl Node {
    pub(super) fn connect(target: Target) -> Self {
        let (name, addresses) = (target.name(), target.address().into_iter().collect());
        Self { name, addresses, contact: contact(&target), target, reconnecting: None }
    }

    /// Takes a new survey, or tries again for a connection.
    pub(super) fn refresh(&mut self) {
        if let Some(attempt) = self.reconnecting.take_if(|attempt| attempt.is_finished()) {
            self.contact = attempt.join().expect("connecting does not panic");
        }
        if let Ok((link, survey)) = &mut self.contact {
            match Survey::take(link, self.target.is_tls()) {
                Ok(new) => *survey = new,
                Err(trouble) => self.contact = Err(trouble),
            }
        }
        if self.contact.is_err() && self.reconnecting.is_none() {
            let target = self.target.clone();
            self.reconnecting = Some(thread::spawn(move || contact(&target)));
        }
    }

    pub fn survey(&self) -> Option<&Survey> {
        self.contact.as_ref().ok().map(|(_, survey)| survey)
    }

    /// The digest of its policies, if it is up and has the module.
    pub fn digest(&self) -> Result<&str, Failure> {
        let digest = self.contact.as_ref().and_then(|(_, survey)| survey.digest.as_deref());
        digest.map_err(|trouble| Failure { node: self.name.clone(), trouble: trouble.clone() })
    }

    /// Puts questions to it, if it is up and has the module.
    pub fn ask<T>(
        &mut self,
        questions: impl FnOnce(&mut Link) -> Result<T, Trouble>,
    ) -> Result<T, Failure> {
        self.digest()?;
        let contact = self.contact.as_mut().map_err(|trouble| trouble.clone());
        contact.and_then(|(link, _)| questions(link)).map_err(|trouble| {
            if trouble.is_fatal() {
                self.contact = Err(trouble.clone());
            }
            Failure { node: self.name.clone(), trouble }
        })
    }
}

fn contact(target: &Target) -> Contact {
    let mut link = Link::open(target)?;
    let survey = Survey::take(&mut link, target.is_tls())?;
    Ok((link, survey))
}
