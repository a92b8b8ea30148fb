//! Questions about the log.

use std::collections::BTreeMap;

use agentsan_evidence::Grade;

use crate::entry::{Action, Entry};
use crate::file::Error;
use crate::log::Log;

/// Matches the entries that fit every field that is given.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub server: Option<String>,
    pub tool: Option<String>,
    pub rule: Option<String>,
    pub id: Option<String>,
    pub grade: Option<Grade>,
}

impl Filter {
    pub fn matches(&self, Entry { server, finding, .. }: &Entry) -> bool {
        let wanted = [&self.server, &self.tool, &self.rule, &self.id];
        let actual = [server, &finding.tool, &finding.rule, &finding.id];
        wanted
            .iter()
            .zip(actual)
            .all(|(wanted, actual)| wanted.as_ref().is_none_or(|w| w == actual))
            && self.grade.is_none_or(|grade| grade == finding.grade)
    }
}

/// One server's finding, however often it was logged.
#[derive(Clone, Debug)]
pub struct Tally {
    pub latest: Entry,
    pub times: usize,
    pub blocked: usize,
}

impl Log {
    /// The most serious first, then the most recent. Unreadable lines go to `unreadable`.
    pub fn tallies(&self, mut unreadable: impl FnMut(Error)) -> Result<Vec<Tally>, Error> {
        let mut tallies = BTreeMap::<_, Tally>::new();
        self.reader().read_new(|entry: Result<Entry, _>| match entry {
            Ok(latest) => {
                let key = (latest.server.clone(), latest.finding.id.clone());
                let (times, blocked) = tallies.get(&key).map_or((0, 0), |t| (t.times, t.blocked));
                let blocked = blocked + usize::from(latest.action == Action::Blocked);
                tallies.insert(key, Tally { latest, times: times + 1, blocked });
            }
            Err(error) => unreadable(error),
        })?;
        let mut tallies: Vec<_> = tallies.into_values().collect();
        tallies.sort_by_key(|tally| {
            std::cmp::Reverse((tally.latest.finding.grade, tally.latest.time))
        });
        Ok(tallies)
    }
}
