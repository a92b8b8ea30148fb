//! One server's pin in memory, so that a long listing reads and writes it once.

use std::collections::BTreeMap;
use std::sync::Arc;

use agentsan_evidence::Finding;
use agentsan_guard::reporter::degraded;
use agentsan_sanitizers::definition::OtherTools;
use agentsan_state::{Error, PendingChange, PinFile, Stamp};
use serde_json::value::RawValue;

use crate::catalog::Definition;

pub struct Pin {
    file: PinFile,
    /// Of the file as it was read or written, since other proxies of this server share it.
    stamp: Option<Stamp>,
    tools: BTreeMap<String, Arc<str>>,
    pending: BTreeMap<String, PendingChange>,
    others: Option<OtherTools>,
    is_changed: bool,
    is_established: bool,
    is_mid_listing: bool,
    /// It may be a newer release's, and is left as it is.
    is_unreadable: bool,
    troubles: Vec<Finding>,
}

impl Pin {
    pub fn new(file: PinFile) -> Self {
        let (stamp, tools, pending, others, troubles) = Default::default();
        let [is_changed, is_established, is_mid_listing, is_unreadable] = [false; 4];
        Self {
            file,
            stamp,
            tools,
            pending,
            others,
            is_changed,
            is_established,
            is_mid_listing,
            is_unreadable,
            troubles,
        }
    }

    pub fn refresh(&mut self) {
        if self.is_changed || self.is_mid_listing || self.stamp == Some(self.file.stamp()) {
            return;
        }
        match self.file.load::<Box<RawValue>>() {
            Ok(None) => {}
            Ok(Some(tools)) => {
                let named = |text: &str| Some((Definition::name_in(text)?, text.into()));
                self.tools = tools.iter().filter_map(|text| named(text.get())).collect();
                self.pending =
                    self.file.pending().into_iter().map(|it| (it.tool.clone(), it)).collect();
                self.is_established = true;
            }
            Err(error) => {
                self.is_unreadable =
                    !matches!(error, Error::Damaged { .. }) || self.file.set_aside().is_err();
                self.troubles.push(degraded(
                    "pin",
                    format!("changed tools can't be noticed this time: {error}"),
                ));
            }
        }
        self.stamp = Some(self.file.stamp());
    }

    /// Whether a whole list was seen before, so that a tool outside it is news.
    pub fn is_established(&self) -> bool {
        self.is_established
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.tools.get(name).map(|text| &**text)
    }

    pub fn set(&mut self, name: &str, text: Arc<str>, most: usize) {
        if self.get(name).map_or(self.tools.len() < most, |pinned| *pinned != *text) {
            self.tools.insert(name.to_owned(), text);
            self.is_changed = true;
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.is_changed |= self.tools.remove(name).is_some();
    }

    pub fn add_pending(&mut self, change: PendingChange) {
        self.pending.insert(change.tool.clone(), change);
        self.is_changed = true;
    }

    pub fn take_pending(&mut self, name: &str) -> Option<PendingChange> {
        self.pending.remove(name).inspect(|_| self.is_changed = true)
    }

    pub fn note_page(&mut self, page: &[Definition]) {
        if !std::mem::replace(&mut self.is_mid_listing, true) {
            self.others = None;
        }
        let others = self.others(page);
        page.iter().for_each(|definition| others.disown(&definition.name));
    }

    pub fn end_listing(&mut self) {
        (self.is_mid_listing, self.is_established) = (false, true);
    }

    /// `page` has tools of this server that may not be pinned yet.
    pub fn others(&mut self, page: &[Definition]) -> &mut OtherTools {
        self.others.get_or_insert_with(|| {
            let others = self.file.names_of_others();
            let own = self.tools.keys().chain(page.iter().map(|definition| &definition.name));
            OtherTools::new(
                others.iter().flat_map(|it| &it.tools).map(|it| &**it),
                own.map(|it| &**it),
            )
        })
    }

    /// Gives what has kept the pin from working.
    pub fn save(&mut self) -> Vec<Finding> {
        if self.is_changed && !self.is_unreadable {
            let texts = self.tools.values().filter_map(|text| serde_json::from_str(text).ok());
            let tools: Vec<&RawValue> = texts.collect();
            let (names, pending) = (self.tools.keys().cloned(), self.pending.values().cloned());
            match self.file.store(names.collect(), &tools, pending.collect()) {
                Ok(()) => (self.is_changed, self.stamp) = (false, Some(self.file.stamp())),
                Err(error) => self
                    .troubles
                    .push(degraded("pin", format!("the tools were not pinned: {error}"))),
            }
        }
        std::mem::take(&mut self.troubles)
    }
}
