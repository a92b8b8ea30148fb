//! Looks for the answers of programs and hosts that a tool needs before it will do its work.

use std::collections::{HashMap, HashSet};

use agentsan_evidence::world::{HostAnswer, RouteAnswer, route_of};
use agentsan_evidence::{Action, Input};

use super::answers;
use super::interface::{Priority, Strategy, Turn};
use super::queue::Queue;
use crate::knowledge::{Heard, Knowledge};

const MOST_SHARED: usize = 3;
const MOST_IN_TURN: usize = 4;

#[derive(Default)]
pub struct Worlds {
    queue: Queue<Input>,
    /// A target, and what it has had each usual answer to.
    varied: HashSet<(usize, Action)>,
    /// A target, and after how many of its requests the hosts have failed.
    failed: HashSet<(usize, usize)>,
    /// The words that stand-ins have printed in a listing.
    listed: HashSet<String>,
    /// First successes that came in a world other than the default.
    shared: Vec<Input>,
    /// For each target, how many of those it was tried after.
    followed: HashMap<usize, usize>,
}

impl Strategy for Worlds {
    fn offer(&mut self, Turn { priority, known, .. }: Turn) -> Option<Input> {
        self.queue.pop(priority, known)
    }

    fn hear(&mut self, heard: &Heard, known: &Knowledge) {
        let (target, outcome, input) = (heard.run.target, &heard.run.outcome, &*heard.input);
        let progress = &known.progress[target];
        if let Some(again) = progress.best.clone().filter(|_| heard.is_waiting) {
            return self.queue.push_front(Priority::Urgent, target, again);
        }
        let is_new_world = !input.world.answers_by_default()
            && self.shared.iter().all(|it| it.world != input.world);
        if heard.is_first_success && is_new_world && self.shared.len() < MOST_SHARED {
            self.shared.push(input.clone());
            for other in 0..known.progress.len() {
                self.try_shared(other, known);
            }
        }
        let mut worlds = Vec::new();
        if outcome.tried(Action::Request) && self.varied.insert((target, Action::Request)) {
            worlds.extend(answers::with_other_hosts(&input.world));
        }
        if outcome.tried(Action::StandIn) && progress.awaited.is_none() {
            if self.varied.insert((target, Action::StandIn)) {
                worlds.extend(answers::with_other_programs(&input.world));
            }
            if !progress.succeeded && !heard.new_words.is_empty() {
                self.try_listing(heard, known);
            }
        }
        self.fail_later_hosts(heard);
        self.try_shared(target, known);
        for (place, world) in worlds.into_iter().enumerate() {
            let may_mend = !progress.succeeded && world.hosts.status == 200 && progress.uses_hosts;
            let priority = if place < 2 || may_mend { Priority::Open } else { Priority::Spare };
            self.queue.push(priority, target, Input { world, ..input.clone() });
        }
    }
}

impl Worlds {
    /// With every host failing, a call never gets to its second request.
    fn fail_later_hosts(&mut self, heard: &Heard) {
        let (target, usual) = (heard.run.target, &heard.input.world);
        let requests = heard.run.outcome.events.iter().filter(|it| it.action == Action::Request);
        let routes = requests.filter_map(|it| {
            Some((route_of(it.arguments.first()?, &it.resource, it.arguments.get(1)?), &it.content))
        });
        let routes: Vec<_> = routes.take(MOST_IN_TURN).collect();
        for count in (1..routes.len()).filter(|_| usual.hosts == HostAnswer::default()) {
            let answered = routes[..count].iter().map(|(route, request)| {
                match usual.route_for(route, request) {
                    Some(known) => RouteAnswer { route: route.clone(), ..known.clone() },
                    None => RouteAnswer::new(route, serde_json::json!({})),
                }
            });
            let is_new = self.failed.insert((target, count));
            for mut world in answers::with_other_hosts(usual).take(2).filter(|_| is_new) {
                world.routes = answered.clone().collect();
                self.queue.push(
                    Priority::Open,
                    target,
                    Input { world, ..Input::clone(&heard.input) },
                );
            }
        }
    }

    /// Each listing takes the server further into its parser, which then shows more words.
    fn try_listing(&mut self, heard: &Heard, known: &Knowledge) {
        let values: Vec<&str> =
            known.targets.strings(heard.step()).into_iter().map(|it| it.1).take(2).collect();
        let words = &known.values.tools[heard.run.target].words;
        let world = answers::with_listing(&heard.input.world, &values, words);
        let before = self.listed.len();
        self.listed.extend(heard.new_words.iter().filter(|word| answers::is_state(word)).cloned());
        // With no word that is new to all tools, another tool has been this way.
        let priority = if self.listed.len() > before { Priority::Urgent } else { Priority::Spare };
        self.queue.push(priority, heard.run.target, Input { world, ..Input::clone(&heard.input) });
    }

    /// Tries a tool that has not succeeded in each world where another did, with the values that
    /// worked there.
    fn try_shared(&mut self, target: usize, known: &Knowledge) -> Option<()> {
        let progress = &known.progress[target];
        let may_help =
            progress.awaited.is_none() && (progress.uses_hosts || progress.uses_stand_ins);
        let best = progress.best.as_ref().filter(|_| may_help && !progress.succeeded)?;
        let followed = self.followed.insert(target, self.shared.len()).unwrap_or(0);
        for other in &self.shared[followed..] {
            let mut again = Input { world: other.world.clone(), ..best.clone() };
            for (site, _) in known.targets.strings(best.steps.last()?) {
                if let Some(value) = other.steps.last()?.arguments().get(&site.name) {
                    again.steps.last_mut()?.set(&site.pointer, value.clone());
                }
            }
            self.queue.push(Priority::Urgent, target, again);
        }
        Some(())
    }
}
