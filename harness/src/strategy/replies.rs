//! Learns each route's reply from a model of its API, from how the server reads it, and from what
//! its validator rejects.

use std::collections::{BTreeMap, HashMap};

use agentsan_evidence::world::{HostAnswer, RouteAnswer, Study, route_of};
use agentsan_evidence::{Action, Event, Input};

use super::interface::{Priority, Strategy, Turn};
use super::queue::Queue;
use super::reply_shape::{Shape, WITHHELD};
use super::{botocore, openapi};
use crate::api_models::ApiModels;
use crate::feedback::reads::Read;
use crate::knowledge::{Heard, Knowledge};

const MOST_ROUNDS: usize = 14;
/// A tool that works may only have found nothing, so it gets a few too.
const ROUNDS_AFTER_SUCCESS: usize = 3;
const MOST_ROUTES: usize = 12;
/// So that an input with all of them is not too long.
const MOST_MODELLED: usize = 6;

#[derive(Default)]
pub struct Replies {
    queue: Queue<Input>,
    /// By the tool's name.
    tools: HashMap<String, Learning>,
}

#[derive(Default)]
struct Learning {
    shapes: BTreeMap<String, Shape>,
    /// From botocore's models. A study would only show how botocore parses these.
    modelled: Vec<RouteAnswer>,
    rounds: usize,
    /// A round is under way, and ends with a call that gets these answers.
    awaited: Option<Vec<RouteAnswer>>,
    /// What its calls get from now on.
    adopted: Vec<RouteAnswer>,
    /// The last round found nothing new.
    is_stuck: bool,
    has_tried_list: bool,
}

impl Learning {
    fn shape_for(&mut self, route: &str, input: &Input) -> Option<&mut Shape> {
        let fits = |known: &&String| RouteAnswer::new(*known, 0.into()).fits(route);
        let pattern = pattern_of(route, input);
        let pattern = self
            .shapes
            .keys()
            .filter(fits)
            .find(|it| it.len() >= pattern.len())
            .cloned()
            .unwrap_or(pattern);
        (self.shapes.len() < MOST_ROUTES || self.shapes.contains_key(&pattern))
            .then(|| self.shapes.entry(pattern).or_default())
    }

    fn answers(&self, words: &[String]) -> Vec<RouteAnswer> {
        let known = self.shapes.iter().filter(|(_, shape)| **shape != Shape::Unknown);
        let learned = known.map(|(route, it)| RouteAnswer::new(route, it.sample("", words)));
        learned.chain(self.modelled.iter().cloned()).collect()
    }

    /// True if a model has a reply for a request that had none.
    fn look_up(&mut self, request: &Event, input: &Input, models: &ApiModels) -> bool {
        let [method, path] = &request.arguments[..] else { return false };
        let route = route_of(method, &request.resource, path);
        let mut services = models.services.iter();
        if let Some(reply) = services.find_map(|it| botocore::reply(it, &route, &request.content)) {
            let is_new = !self.modelled.contains(&reply);
            self.modelled.extend(is_new.then_some(reply));
            return is_new;
        }
        let unknown = self.shape_for(&route, input).filter(|it| **it == Shape::Unknown);
        let found =
            unknown.and_then(|it| Some((it, openapi::reply_shape(&models.documents, &route)?)));
        found
            .filter(|(_, shape)| *shape != Shape::Unknown)
            .map(|(slot, shape)| *slot = shape)
            .is_some()
    }
}

impl Strategy for Replies {
    fn offer(&mut self, Turn { priority, known, .. }: Turn) -> Option<Input> {
        self.queue.pop(priority, known)
    }

    fn hear(&mut self, heard: &Heard, known: &Knowledge) {
        let (target, outcome, world) = (heard.run.target, &heard.run.outcome, &heard.input.world);
        let request = outcome.events.iter().rfind(|it| it.action == Action::Request);
        let Some((request, [method, path])) = request.map(|it| (it, &it.arguments[..])) else {
            return;
        };
        if world.hosts != HostAnswer::default() {
            return;
        }
        let tool = self.tools.entry(heard.step().name().to_owned()).or_default();
        if tool.awaited.as_ref().is_some_and(|awaited| *awaited != world.routes) {
            return;
        }
        let has_worked = known.progress[target].succeeded;
        if tool.awaited.take().is_some() && (outcome.succeeded() || !has_worked) {
            tool.adopted = world.routes.clone();
        }
        let words = &known.values.tools[target].words;
        let requests = outcome.events.iter().filter(|it| it.action == Action::Request);
        let requests = requests.take(MOST_ROUTES);
        let may_help = (heard.is_new_way || !outcome.succeeded())
            && tool.modelled.len() < MOST_MODELLED
            && !known.models.is_empty();
        let found = requests.filter(|it| may_help && tool.look_up(it, &heard.input, &known.models));
        if found.count() > 0 {
            let mut again = Input::clone(&heard.input);
            again.world.routes = tool.answers(words);
            tool.awaited = Some(again.world.routes.clone());
            self.queue.push(priority(has_worked), target, again);
            return;
        }
        let route = route_of(method, &request.resource, path);
        if tool.modelled.iter().any(|it| it.answers(&route, &request.content)) {
            return;
        }
        let most = if has_worked { ROUNDS_AFTER_SUCCESS } else { MOST_ROUNDS };
        let may_try_list = !has_worked && !tool.has_tried_list;
        if tool.rounds >= most || tool.is_stuck && !heard.is_news && !may_try_list {
            return;
        }
        tool.rounds += 1;
        let tries_list = tool.is_stuck && may_try_list;
        tool.has_tried_list |= tries_list;
        if let Some(shape) = tool.shape_for(&route, &heard.input).filter(|_| !outcome.succeeded()) {
            let before = shape.clone();
            shape.note_rejection(&format!("{}\n{}", outcome.reply, outcome.stderr));
            // A test such as `isinstance(reply, list)` leaves no trace.
            if tries_list && *shape == before {
                *shape = Shape::List(Box::new(before));
            }
        }
        let mut study = Input::clone(&heard.input);
        study.world.study = Some(Study { withheld: WITHHELD.into() });
        study.world.routes = tool.answers(words);
        // No call gets these, so that none ends the round before the study has run.
        tool.awaited = Some(vec![RouteAnswer::new(route, ().into())]);
        self.queue.push(priority(has_worked), target, study);
    }

    fn hear_reads(&mut self, input: &Input, target: usize, reads: &[Read], known: &Knowledge) {
        let Some(tool) = input.steps.last().and_then(|it| self.tools.get_mut(it.name())) else {
            return;
        };
        for Read { route, path, usage } in reads {
            tool.shape_for(route, input).into_iter().for_each(|it| it.note_read(path, usage));
        }
        let mut again = input.clone();
        (again.world.study, again.world.routes) =
            (None, tool.answers(&known.values.tools[target].words));
        tool.is_stuck = again.world.routes == tool.adopted;
        let has_worked = known.progress[target].succeeded;
        tool.awaited = None;
        if !tool.is_stuck || !has_worked && !tool.has_tried_list {
            tool.awaited = Some(again.world.routes.clone());
            self.queue.push(priority(has_worked), target, again);
        }
    }

    fn amend(&self, input: &mut Input) {
        if input.world.hosts != HostAnswer::default()
            || input.world.study.is_some()
            || input.probe().is_some()
        {
            return;
        }
        for tool in input.steps.iter().filter_map(|step| self.tools.get(step.name())) {
            if tool.awaited.as_ref() != Some(&input.world.routes) {
                let routes = &mut input.world.routes;
                routes.retain(|it| {
                    tool.adopted
                        .iter()
                        .all(|own| (&own.route, &own.request_has) != (&it.route, &it.request_has))
                });
                routes.extend(tool.adopted.iter().cloned());
            }
        }
    }
}

fn priority(has_worked: bool) -> Priority {
    if has_worked { Priority::Open } else { Priority::Urgent }
}

/// `route` with `*` for each part that is an id or comes from the call, as a probe will.
fn pattern_of(route: &str, input: &Input) -> String {
    let sent = input.steps.last().map(|step| step.arguments().to_string()).unwrap_or_default();
    let (method, place) = route.split_once(' ').unwrap_or(("", route));
    let parts = place.split('/').map(|part| {
        let is_id = part.starts_with(|it: char| it.is_ascii_digit()) && !part.contains('.')
            || part.contains(['%', '*']);
        let is_sent = part.contains("sample")
            || [format!("\"{part}\""), format!("/{part}")].iter().any(|it| sent.contains(it));
        if !part.is_empty() && (is_id || is_sent) { "*" } else { part }
    });
    format!("{method} {}", parts.collect::<Vec<_>>().join("/"))
}
