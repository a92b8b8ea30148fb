//! Tries every small set of choices in order: enums, booleans and optional arguments. Chance would
//! find a flaw behind two of them in one scan, and not in the next.

use std::collections::HashSet;

use agentsan_evidence::Input;
use serde_json::Value;

use super::interface::{Priority, Strategy, Turn};
use super::queue::Queue;
use crate::generate::{Choices, Generator};
use crate::knowledge::{Heard, Knowledge};
use crate::schema::{Id, Shape, Site, top_name};
use crate::target::Target;

/// With more ways to choose than this, only every pair of choices is tried.
const MOST_IN_FULL: usize = 48;
const MOST_VALUES: usize = 64;
const MOST_INPUTS: usize = 400;

/// A value for each of some places.
type Setting = Vec<(String, Value)>;

#[derive(Default)]
pub struct Combinations {
    queue: Queue<Input>,
    /// A target, the branch of its schema, and whether the call had succeeded.
    varied: HashSet<(usize, usize, bool)>,
}

impl Strategy for Combinations {
    fn offer(&mut self, Turn { priority, known, .. }: Turn) -> Option<Input> {
        self.queue.pop(priority, known)
    }

    fn hear(&mut self, heard: &Heard, known: &Knowledge) {
        let (target, succeeded) =
            (&known.targets.0[heard.run.target], heard.run.outcome.succeeded());
        let branch = target.shapes.branch_of(target.shapes.root, heard.step().arguments());
        if heard.is_waiting || !self.varied.insert((target.index, branch, succeeded)) {
            return;
        }
        let (least, last) = (Input::clone(&heard.input), heard.input.steps.len() - 1);
        let [full, other] = [0, 1].map(|seed| {
            let mut full = least.clone();
            Choices::from_seed(seed, |choices| {
                Generator::new(choices, target, known.sources(&[], 0)).fill(&mut full.steps[last]);
            });
            full
        });
        let sites = target.shapes.sites(full.steps[last].arguments());
        let options = sites.iter().map(|(site, _)| (site, target.shapes.options(site.shape)));
        let choices: Vec<_> = options.filter(|(_, all)| all.len() > 1).collect();
        let with = |base: &Input, names: &[&str], setting: &Setting, source: &Input| {
            let mut input = base.clone();
            let chosen = setting.iter().filter_map(|(pointer, _)| top_name(pointer));
            for name in names.iter().map(|it| it.to_string()).chain(chosen) {
                let value = source.steps[last].arguments()[&name].clone();
                let arguments = input.steps[last].argument_mut("")?.as_object_mut()?;
                let is_nested = value.is_object() || value.is_array();
                if is_nested || arguments.get(&name).is_none_or(Value::is_null) {
                    arguments.insert(name, value);
                }
            }
            setting.iter().for_each(|(at, value)| input.steps[last].set(at, value.clone()));
            Some(input)
        };
        let added =
            full.steps[last].arguments().as_object().into_iter().flatten().map(|it| &**it.0);
        let is_new =
            |name: &&str| full.steps[last].arguments()[name] != heard.step().arguments()[name];
        let is_choice = |name: &&str| choices.iter().any(|(site, _)| site.pointer[1..] == **name);
        let optional: Vec<&str> = added.filter(is_new).filter(|it| !is_choice(it)).collect();

        let singles = singles(&choices);
        let mut first: Vec<_> = singles.iter().map(|it| with(&least, &[], it, &full)).collect();
        let mut later = Vec::new();
        if succeeded {
            first.extend(optional.iter().map(|it| with(&least, &[it], &Vec::new(), &full)));
            // An argument that the call has may hide another, as in "a file or a URL".
            let bare = without_optional(&least, target, branch);
            first.extend(optional.iter().map(|it| with(&bare, &[it], &Vec::new(), &full)));
            first.push(Some(full.clone()));
            later.extend(optional.iter().map(|it| with(&least, &[it], &Vec::new(), &other)));
            let sets = combined(&choices, &singles);
            first.extend(sets.iter().map(|it| with(&full, &[], it, &full)));
            first.extend(sets.iter().map(|it| with(&least, &[], it, &full)));
            // One optional argument may rule out another, and then the full call does nothing.
            for name in optional.iter().filter(|_| optional.len() > 1) {
                later
                    .extend(singles.iter().chain(&sets).map(|it| with(&least, &[name], it, &full)));
            }
        }
        let mut seen = HashSet::from([heard.step().arguments().to_string()]);
        let first = first.into_iter().map(|it| (Priority::Open, it));
        let all = first.chain(later.into_iter().map(|it| (Priority::Spare, it)));
        let all = all.filter_map(|(priority, input)| Some((priority, input?)));
        let fresh = all.filter(|(_, it)| is_fresh(target, it.steps[last].arguments(), &mut seen));
        for (priority, input) in fresh.take(MOST_INPUTS) {
            self.queue.push(priority, target.index, input);
        }
    }
}

fn without_optional(input: &Input, target: &Target, branch: Id) -> Input {
    let mut bare = input.clone();
    if let (Shape::Object(shape), Some(step)) =
        (&target.shapes[branch].shape, bare.steps.last_mut())
    {
        for property in shape.properties.iter().filter(|it| !it.required) {
            step.remove(&Site::root(branch).property(&property.name, property.shape).pointer);
        }
    }
    bare
}

fn is_fresh(target: &Target, arguments: &Value, seen: &mut HashSet<String>) -> bool {
    seen.insert(arguments.to_string()) && target.shapes.accepts(target.shapes.root, arguments)
}

fn singles(choices: &[(&Site, Vec<Value>)]) -> Vec<Setting> {
    let each = choices.iter().flat_map(|(site, values)| {
        values.iter().take(MOST_VALUES).map(|value| vec![(site.pointer.clone(), value.clone())])
    });
    each.collect()
}

fn combined(choices: &[(&Site, Vec<Value>)], singles: &[Setting]) -> Vec<Setting> {
    let ways = choices.iter().fold(1, |ways: usize, (_, all)| ways.saturating_mul(all.len()));
    if ways > MOST_IN_FULL {
        let pairs = singles.iter().enumerate().flat_map(|(at, one)| {
            let others = singles[at..].iter().filter(move |other| other[0].0 != one[0].0);
            others.map(move |other| [&one[..], other].concat())
        });
        return singles.iter().cloned().chain(pairs).take(MOST_INPUTS / 2).collect();
    }
    choices.iter().fold(vec![Vec::new()], |so_far, (site, _)| {
        let own = || singles.iter().filter(|it| it[0].0 == site.pointer);
        so_far.iter().flat_map(|start| own().map(|it| [&start[..], it].concat())).collect()
    })
}
