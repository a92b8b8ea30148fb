//! What to try next on purpose, beside libFuzzer's own mutations.
//!
//! First each tool must succeed. Then each string in a working call is probed, one at a time, and
//! first where its value was seen to reach a file, a program or a host.

use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;

use agentsan_evidence::{ContractKind, Input};

use crate::generate::Choices;

/// Each tool gets this many tries before anything else is done.
pub const FIRST_TRIES: u32 = 6;
const MOST_QUEUED: usize = 5000;
/// A probe that keeps needing controls, and keeps proving nothing, is left alone after this many.
const MOST_DOUBTS: u32 = 6;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Priority {
    /// The value was seen to get there.
    Seen,
    /// The argument's contract, or the server's code, points there.
    Likely,
    Possible,
}

pub enum Task {
    Run(Input),
    /// Every probe of one kind, on one argument of the input's last step.
    Sweep {
        base: Rc<Input>,
        pointer: String,
        kind: ContractKind,
    },
}

impl Task {
    fn kind(&self) -> Option<ContractKind> {
        match self {
            Self::Run(input) => input.probe().map(|(_, probe)| probe.kind),
            Self::Sweep { kind, .. } => Some(*kind),
        }
    }
}

type Lane = (Option<ContractKind>, VecDeque<(usize, Task)>);

/// One argument of one target, as contracts name it.
pub type Argument = (usize, String);

#[derive(Default)]
pub struct Progress {
    pub tries: u32,
    /// An honest input whose last step is this tool: one that succeeded, or else got furthest.
    pub best: Option<Input>,
    pub succeeded: bool,
    pub uses_hosts: bool,
    pub uses_stand_ins: bool,
    /// The arguments that have held JSON.
    pub took_json: HashSet<String>,
    strikes: u32,
    benched_until: u64,
}

pub struct Agenda {
    pub progress: Vec<Progress>,
    /// For each priority, a lane for each kind of probe and one for honest inputs. They take turns,
    /// so that a slow server's many identifiers don't keep its one path waiting.
    queues: [VecDeque<Lane>; 3],
    sweeps: HashMap<(Argument, ContractKind, Priority, bool), u32>,
    doubts: HashMap<(Argument, ContractKind, String), u32>,
    /// Arguments that run commands: whatever else they can do has that same cause.
    owned: HashSet<Argument>,
    clock: u64,
}

impl Agenda {
    pub fn new(targets: usize) -> Self {
        Self {
            progress: (0..targets).map(|_| Progress::default()).collect(),
            queues: Default::default(),
            sweeps: HashMap::new(),
            doubts: HashMap::new(),
            owned: HashSet::new(),
            clock: 0,
        }
    }

    pub fn push(&mut self, priority: Priority, target: usize, task: Task) {
        let lane = self.lane(priority, &task);
        if lane.len() < MOST_QUEUED {
            lane.push_back((target, task));
        }
    }

    pub fn push_front(&mut self, priority: Priority, target: usize, task: Task) {
        self.lane(priority, &task).push_front((target, task));
    }

    fn lane(&mut self, priority: Priority, task: &Task) -> &mut VecDeque<(usize, Task)> {
        let (lanes, kind) = (&mut self.queues[priority as usize], task.kind());
        let place = lanes.iter().position(|lane| lane.0 == kind).unwrap_or(lanes.len());
        if place == lanes.len() {
            lanes.push_back((kind, VecDeque::new()));
        }
        &mut lanes[place].1
    }

    fn next_in_turn(&mut self, priority: Priority) -> Option<(usize, Task)> {
        let lanes = &mut self.queues[priority as usize];
        (0..lanes.len()).find_map(|_| {
            lanes.rotate_left(1);
            lanes.back_mut()?.1.pop_front()
        })
    }

    pub fn pop(&mut self, choices: &mut Choices) -> Option<(Priority, usize, Task)> {
        use Priority::{Likely, Possible, Seen};
        // Mostly in order, but no queue starves.
        let order = match choices.below(10) {
            0 => [Possible, Likely, Seen],
            1 | 2 => [Likely, Seen, Possible],
            _ => [Seen, Likely, Possible],
        };
        let (priority, (target, task)) = order
            .into_iter()
            .find_map(|priority| Some((priority, self.next_in_turn(priority)?)))?;
        if self.is_benched(target) {
            self.push(priority, target, task);
            return None;
        }
        Some((priority, target, task))
    }

    /// Whether to sweep now. A call that reached new code may reach a new sink, so it goes again.
    pub fn wants_sweep(
        &mut self,
        key: (Argument, ContractKind, Priority, bool),
        is_news: bool,
    ) -> bool {
        const MOST_REPEATS: u32 = 5;
        let count = self.sweeps.entry(key).or_default();
        let wanted = *count == 0 || is_news && *count < MOST_REPEATS;
        *count += u32::from(wanted);
        wanted
    }

    pub fn is_settled(&self, argument: &Argument, kind: ContractKind, technique: &str) -> bool {
        let key = (argument.clone(), kind, technique.to_owned());
        self.owned.contains(argument)
            || self.doubts.get(&key).is_some_and(|doubts| *doubts >= MOST_DOUBTS)
    }

    pub fn doubt(&mut self, argument: Argument, kind: ContractKind, technique: &str) {
        *self.doubts.entry((argument, kind, technique.to_owned())).or_default() += 1;
    }

    pub fn settle(&mut self, argument: Argument, kind: ContractKind, technique: &str) {
        if kind == ContractKind::Shell {
            self.owned.insert(argument.clone());
        }
        self.doubts.insert((argument, kind, technique.to_owned()), MOST_DOUBTS);
    }

    pub fn tick(&mut self) {
        self.clock += 1;
    }

    /// A tool that crashed or stalled sits out, longer each time, so that the others get their turn.
    /// Counted in inputs and not seconds, so that a scan with a seed repeats.
    pub fn bench(&mut self, target: usize) {
        let progress = &mut self.progress[target];
        progress.benched_until = self.clock + (100 << progress.strikes.min(8));
        progress.strikes += 1;
    }

    pub fn is_benched(&self, target: usize) -> bool {
        self.progress[target].benched_until > self.clock
    }

    /// A tool to work on that has not succeeded yet, less often the longer it has resisted.
    pub fn unreached(&mut self, choices: &mut Choices) -> Option<usize> {
        let waiting = self
            .progress
            .iter()
            .enumerate()
            .filter(|(index, it)| !it.succeeded && !self.is_benched(*index));
        let (index, progress) = waiting.min_by_key(|(_, progress)| progress.tries)?;
        let chance = if progress.tries < FIRST_TRIES {
            100
        } else {
            (2000 / (progress.tries as usize + 50)).max(5)
        };
        choices.percent(chance).then(|| {
            self.progress[index].tries += 1;
            index
        })
    }
}
