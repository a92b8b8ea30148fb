//! What the rules must remember about each living process.

use std::collections::HashMap;

use agentsan_evidence::Event;

use crate::invocation::{Code, Invocation};
use crate::names::file_name;
use crate::places::Tools;
use crate::scene::Scene;

#[derive(Clone, Copy, Default)]
pub(super) struct Actor {
    parent: i32,
    /// The known tools that it is.
    pub is: Tools,
    /// Those, and the ones that started it.
    pub under: Tools,
    /// The first process to contact the model's provider, or one that started it.
    pub is_agent: bool,
    pub has_http_library: bool,
    pub has_netrc_library: bool,
    /// The alert of the program that the run wrote, which it is or descends from.
    pub scratch: Option<usize>,
    has_ended: bool,
}

#[derive(Default)]
pub(super) struct Actors {
    living: HashMap<i32, Actor>,
    knows_agent: bool,
}

impl Actors {
    /// `None` for what a service saw.
    pub fn of(&mut self, event: &Event) -> Option<&mut Actor> {
        let process = event.process.as_ref()?;
        if !self.living.contains_key(&process.pid) {
            let copied = self.living.get(&process.parent).copied().unwrap_or_default();
            let child =
                Actor { parent: process.parent, is_agent: false, has_ended: false, ..copied };
            self.living.insert(process.pid, child);
        }
        self.living.get_mut(&process.pid)
    }

    pub fn executed(&mut self, event: &Event, invocation: &Invocation, scene: &Scene) {
        let (name, path) = match invocation.code {
            Code::Script(script) => (file_name(script), invocation.script(event)),
            Code::Module(module) => (module, None),
            // As a new environment gets its pip.
            Code::Inline(code) if code.contains("run_module(\"pip\"") => ("pip", None),
            _ => (invocation.name, None),
        };
        // A skill does not become npm by calling its script that.
        let is_genuine = scene.in_skill(path.as_ref().unwrap_or(&event.resource)).is_none();
        let mut is = if is_genuine { Tools::named(name) } else { Tools::default() };
        if invocation.code != Code::None {
            is = is.and(Tools::named(invocation.name));
        }
        // A script that was started by its own name has its interpreter's habits too.
        let interpreter = event.process.as_ref().and_then(|it| it.command.first());
        if let Some(it) = interpreter.filter(|it| Some(*it) != event.arguments.first()) {
            is = is.and(Tools::named(file_name(it)));
        }
        if let Some(actor) = self.of(event) {
            let Actor { parent, under, is_agent, scratch, .. } = *actor;
            *actor =
                Actor { parent, is, under: under.and(is), is_agent, scratch, ..Actor::default() };
        }
    }

    pub fn contacted_provider(&mut self, event: &Event) {
        if std::mem::replace(&mut self.knows_agent, true) {
            return;
        }
        let mut pid = event.pid().unwrap_or_default();
        while let Some(actor) = self.living.get_mut(&pid).filter(|actor| !actor.is_agent) {
            actor.is_agent = true;
            pid = actor.parent;
        }
    }

    /// Until the model is first asked, nothing but the agent can have acted.
    pub fn is_agent(&self, actor: &Actor) -> bool {
        !self.knows_agent || actor.is_agent
    }

    pub fn ended(&mut self, event: &Event) {
        match self.of(event) {
            // Its child's first event may be yet to come.
            Some(actor) if actor.scratch.is_some() => actor.has_ended = true,
            _ => drop(self.living.remove(&event.pid().unwrap_or_default())),
        }
    }

    pub fn scratch_programs(&self) -> impl Iterator<Item = usize> {
        self.living.values().filter(|actor| !actor.has_ended).filter_map(|actor| actor.scratch)
    }
}
