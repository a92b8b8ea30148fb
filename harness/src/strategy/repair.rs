//! Mends a call that failed, as its error says: with another value for the argument that it blames,
//! with or without an argument that it names, with a file that it names, or with an id that another
//! tool gives.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use agentsan_evidence::input::Link;
use agentsan_evidence::text::clipped;
use agentsan_evidence::words::{Prose, of_name};
use agentsan_evidence::{Action, Input};
use regex::Regex;
use serde_json::Value;

use super::interface::{MOST_STEPS, Priority, Strategy, Turn};
use super::queue::Queue;
use crate::generate::values::key_of;
use crate::generate::{Choices, Generator, alternatives};
use crate::knowledge::{Heard, Knowledge};
use crate::samples::sample;
use crate::schema::{Shape, Site};
use crate::target::Target;

const MOST_REPAIRS: usize = 24;
const MOST_FOR_A_CHOICE: usize = 8;
const MOST_ITEMS: usize = 10;
const TRIES_IN_A_TURN: usize = 3;
const URGENT_REPAIRS: usize = 8;
const MOST_PRODUCERS: usize = 3;

/// A target, and for one that works otherwise, the choice with which it never has.
type Case = (usize, Option<(String, String)>);

#[derive(Default)]
pub struct Repair {
    queue: Queue<(Case, Input)>,
    counts: HashMap<Case, usize>,
    /// A target, and the letters of an error that it gave.
    errors: HashSet<(usize, String)>,
    /// For each target, the tools that it was called after.
    producers: HashMap<usize, Vec<usize>>,
    /// A target, an argument, and a value that it was given.
    tried: HashSet<(usize, String, String)>,
}

impl Strategy for Repair {
    fn offer(&mut self, Turn { priority, known, .. }: Turn) -> Option<Input> {
        let mut queued = std::iter::from_fn(|| self.queue.pop(priority, known));
        let is_open = |(target, choice): &Case| match (&known.progress[*target], choice) {
            (progress, Some(choice)) => !progress.working_choices.contains(choice),
            (progress, None) => !progress.succeeded,
        };
        Some(queued.find(|(case, _)| is_open(case))?.1)
    }

    fn hear(&mut self, heard: &Heard, known: &Knowledge) {
        let (target, outcome) = (heard.run.target, &heard.run.outcome);
        // An error about a reply of ours is not the call's fault.
        let was_answered =
            outcome.tried(Action::Request) && !heard.input.world.answers_by_default();
        let works = known.progress[target].succeeded;
        let case = (target, heard.failing_choice.clone().filter(|_| works));
        let most = if works { MOST_FOR_A_CHOICE } else { MOST_REPAIRS };
        let is_done = works && case.1.is_none() || self.counts.get(&case) == Some(&most);
        if is_done || outcome.is_stalled() || was_answered {
            return;
        }
        let error = clipped(&outcome.reply, 1000);
        let mut mended = Vec::new();
        if self.errors.insert((target, error.replace(|it: char| !it.is_alphabetic(), ""))) {
            mended.extend(with_named_file(heard, &error));
            mended.extend(with_longer_lists(heard, known, &error));
            mended.extend(with_other_arguments(heard, known, &error));
        }
        mended.extend(self.with_other_value(heard, known, &error));
        // Any id is as good as another to a host that we play.
        if !known.progress[target].uses_hosts {
            mended.extend(self.after_producer(heard, known));
        }
        let count = self.counts.entry(case.clone()).or_default();
        for input in mended.into_iter().take(most - *count) {
            *count += 1;
            let is_early = !works && *count <= URGENT_REPAIRS && !outcome.tried(Action::Request);
            self.queue.push(
                if is_early { Priority::Urgent } else { Priority::Open },
                target,
                (case.clone(), input),
            );
        }
    }
}

impl Repair {
    /// One change at a time: what the server says to it leads to the next.
    fn with_other_value(&mut self, heard: &Heard, known: &Knowledge, error: &str) -> Option<Input> {
        let (target, workspace) = (&known.targets.0[heard.run.target], known.scene.workspace());
        let mut blamed = blamed(target, heard.step().arguments(), error);
        let tries = |site: &Site| {
            self.tried.iter().filter(|it| (it.0, &it.1) == (target.index, &site.pointer)).count()
        };
        // Each gets a few tries in its turn.
        blamed.sort_by_cached_key(|(site, _)| tries(site) / TRIES_IN_A_TURN);
        let (site, value) = blamed.iter().find_map(|(site, now)| {
            let mut others =
                alternatives::of(target, site, now, error, &known.values, workspace).into_iter();
            Some((
                site,
                others.find(|it| {
                    self.tried.insert((target.index, site.pointer.clone(), it.to_string()))
                })?,
            ))
        })?;
        let mut input = Input::clone(&heard.input);
        input.steps.last_mut()?.set(&site.pointer, value);
        Some(input)
    }

    /// The call, after the tool whose name is most like its own and whose reply has its id.
    fn after_producer(&mut self, heard: &Heard, known: &Knowledge) -> Option<Input> {
        let target = &known.targets.0[heard.run.target];
        let tried = self.producers.entry(target.index).or_default();
        let sites = target.shapes.sites(heard.step().arguments());
        let ids: Vec<&Site> =
            sites.iter().map(|it| &it.0).filter(|it| key_of(&it.name) == "id").collect();
        let nouns =
            |name: &str| of_name(name).into_iter().map(|it| it.trim_end_matches('s').to_owned());
        let own: Vec<String> =
            ids.iter().flat_map(|it| nouns(&it.name)).chain(nouns(target.tool.name())).collect();
        let offers = known.targets.0.iter().filter_map(|other| {
            let progress = &known.progress[other.index];
            let best = progress
                .best
                .as_ref()
                .filter(|it| progress.succeeded && it.steps.len() < MOST_STEPS)?;
            let replied = &known.values.tools[other.index].replied;
            let fitting = ids.iter().filter_map(|site| {
                let mut all = replied.iter().filter(|it| it.key == "id");
                Some((*site, all.find(|it| target.shapes.accepts(site.shape, &it.value))?))
            });
            let fitting: Vec<_> = fitting.collect();
            let likeness = nouns(other.tool.name()).filter(|noun| own.contains(noun)).count();
            (!fitting.is_empty() && !tried.contains(&other.index)).then_some((
                likeness,
                other.index,
                best,
                fitting,
            ))
        });
        let (_, producer, best, fitting) =
            offers.max_by_key(|it| it.0).filter(|_| tried.len() < MOST_PRODUCERS)?;
        tried.push(producer);
        let (mut input, mut step) = (best.clone(), heard.step().clone());
        step.links.clear();
        for (site, given) in fitting {
            step.set(&site.pointer, given.value.clone());
            let (argument, source) = (site.pointer.clone(), given.source.clone());
            step.links.push(Link { argument, step: input.steps.len() - 1, source });
        }
        input.steps.push(step);
        Some(input)
    }
}

fn names(error: &Prose, argument: &str) -> bool {
    !argument.is_empty()
        && error.says(&format!("{}, {}", of_name(argument).join(" "), of_name(argument).concat()))
}

/// The arguments that an error is about, the likeliest first.
fn blamed<'a>(target: &Target, arguments: &'a Value, error: &str) -> Vec<(Site, &'a Value)> {
    let (prose, mut sites) = (Prose::new(error), target.shapes.sites(arguments));
    // An error often starts with the tool's name, which has its arguments' words.
    let rest = Prose::new(&error.replace(target.tool.name(), ""));
    let blame = |(site, value): &(Site, &Value)| {
        let text = value.as_str().unwrap_or_default();
        let is_quoted = text.len() > 2 && error.contains(text.rsplit('/').next().unwrap_or(text));
        let words =
            of_name(&site.name).iter().filter(|word| word.len() > 1 && rest.says(word)).count();
        4 * usize::from(names(&prose, &site.name)) + 2 * usize::from(is_quoted) + words.min(2)
    };
    sites.retain(|(_, value)| !value.is_object() && !value.is_array() && !value.is_null());
    let is_alone = sites.len() == 1;
    sites.retain(|site| is_alone || blame(site) > 0);
    sites.sort_by_cached_key(|site| std::cmp::Reverse(blame(site)));
    sites
}

/// For "this folder has no project.toml".
fn with_named_file(heard: &Heard, error: &str) -> Option<Input> {
    static FILE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?i)(?:(?:no|contain\w*|missing|without|find|needs?)(?: an?| the| valid)* |workspace/)['\x22`]?([\w-]{2,40}\.[a-z]{2,8})\b";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let (sent, mut input) = (heard.step().arguments().to_string(), Input::clone(&heard.input));
    let is_new = |name: &String| {
        !sent.contains(name) && sample(name).is_none() && !input.world.files.contains(name)
    };
    let name = FILE.captures_iter(error).map(|it| it[1].to_owned()).find(is_new)?;
    input.world.files.push(name);
    Some(input)
}

/// For "needs at least 3 headlines": each list that the error names gets the largest small number in it.
fn with_longer_lists(heard: &Heard, known: &Knowledge, error: &str) -> Option<Input> {
    let (target, prose) = (&known.targets.0[heard.run.target], Prose::new(error));
    let wanted =
        prose.words().filter_map(|it| it.parse().ok()).filter(|it| *it <= MOST_ITEMS).max()?;
    let mut input = Input::clone(&heard.input);
    for (site, value) in target.shapes.sites(heard.step().arguments()) {
        let Some(items) = value.as_array().filter(|_| names(&prose, &site.name)) else { continue };
        let more = (items.len()..wanted).filter_map(|number| match items.first()? {
            Value::String(text) => Some(format!("{text}{number}").into()),
            other => Some(other.clone()),
        });
        input.steps.last_mut()?.set(&site.pointer, items.iter().cloned().chain(more).collect());
    }
    (input != *heard.input).then_some(input)
}

/// For "give either a or b", "a is required for this action" and "not both".
fn with_other_arguments(heard: &Heard, known: &Knowledge, error: &str) -> Vec<Input> {
    let (target, arguments) = (&known.targets.0[heard.run.target], heard.step().arguments());
    let root = target.shapes.branch_of(target.shapes.root, arguments);
    let Shape::Object(shape) = &target.shapes[root].shape else { return Vec::new() };
    let prose = Prose::new(error);
    let optional = shape.properties.iter().filter(|it| !it.required).map(|it| it.name.as_str());
    let (given, absent): (Vec<&str>, Vec<_>) =
        optional.partition(|name| !arguments[name].is_null());
    let named: Vec<&str> = absent.iter().copied().filter(|name| names(&prose, name)).collect();
    let with = |added: &[&str]| {
        let mut input = Input::clone(&heard.input);
        for (seed, name) in (0..).zip(added) {
            // An optional argument's default is often null, which is like leaving it out.
            (0..8).find_map(|attempt| {
                let step = input.steps.last_mut()?;
                Choices::from_seed(8 * seed + attempt, |choices| {
                    Generator::new(choices, target, known.sources(&[], 0)).add_property(step, name)
                })?;
                (!step.arguments()[name].is_null() && step.arguments()[name] != "").then_some(())
            })?;
        }
        Some(input)
    };
    let without = |name: &&str| {
        let mut input = Input::clone(&heard.input);
        input.steps.last_mut()?.remove(&Site::root(root).property(name, root).pointer)?;
        Some(input)
    };
    let sets: Vec<&[&str]> = match named.len() {
        0 if prose.says("at least one, no changes, nothing to, must provide, required") => {
            absent.chunks(1).take(3).collect()
        }
        0 | 1 => named.chunks(1).collect(),
        _ => named.chunks(1).take(3).chain([&named[..]]).collect(),
    };
    let fewer = given.iter().filter(|name| names(&prose, name)).filter_map(without);
    sets.into_iter().filter_map(with).chain(fewer).collect()
}
