//! All the configs together, since what an entry means depends on the files around it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agentsan_evidence::wrapping::WrapRecord;
use agentsan_servers::config::Mode;

use crate::config::{ClientConfig, EntryPlan, Error, Listed, Plan, Veto};
use crate::guard::Guard;
use crate::known::{CLAUDE_CODE, CODEX, Found, OPENCODE, Scope, find};
use crate::merging::{means_the_same, merged};
use crate::policies::Policies;
use crate::sandboxes;
use crate::tracked::git_objection;

pub struct Setup {
    pub files: Vec<File>,
    /// Of the files that are shown.
    pub unreadable: Vec<Error>,
    record: WrapRecord,
}

pub struct File {
    pub found: Found,
    pub config: ClientConfig,
    /// Otherwise it is only read for what it does to the others.
    pub is_shown: bool,
    is_named: bool,
    real_path: PathBuf,
    /// Why its client starts its servers where agentsan is not.
    sandbox: Option<String>,
}

impl File {
    /// Why it is changed only on request.
    pub fn objection(&self) -> Option<&'static str> {
        match self.found.scope {
            _ if self.is_named => None,
            Scope::Plugin => {
                Some("a plugin or an extension provides it, and its update would undo a change")
            }
            Scope::Defaults | Scope::Managed => Some("this file is an administrator's"),
            _ => git_objection(&self.found.path),
        }
    }
}

impl Setup {
    /// With `named` files, only those are shown.
    pub fn read(named: &[PathBuf], record: WrapRecord) -> Self {
        let mut setup = Self { files: Vec::new(), unreadable: Vec::new(), record };
        let is_named = |path: &Path| named.iter().any(|it| real(it) == real(path));
        for found in find(setup.record.files.iter().chain(named).cloned()) {
            let is_named = is_named(&found.path);
            setup.add(found, is_named || named.is_empty(), is_named);
        }
        setup.unreadable.extend(
            named.iter().filter(|it| !it.is_file()).filter_map(|it| ClientConfig::read(it).err()),
        );
        for path in
            setup.projects_of(CODEX).into_iter().map(|project| project.join(".codex/config.toml"))
        {
            if path.is_file() && setup.files.iter().all(|file| file.real_path != real(&path)) {
                setup.add(Found::elsewhere(path), false, false);
            }
        }
        setup
    }

    fn add(&mut self, found: Found, is_shown: bool, is_named: bool) {
        match ClientConfig::read_as(&found) {
            Ok(config) if found.scope == Scope::Plugin && config.is_empty() => {}
            Ok(config) => self.files.push(File {
                real_path: real(&found.path),
                sandbox: sandboxes::around(&found),
                found,
                config,
                is_shown,
                is_named,
            }),
            // Nobody is asked to mend a file that is not theirs.
            Err(problem) if is_shown && (is_named || found.scope != Scope::Plugin) => {
                self.unreadable.push(problem)
            }
            Err(_) => {}
        }
    }

    /// Those that the client has been used in.
    fn projects_of(&self, client: &str) -> Vec<PathBuf> {
        let files = self.files.iter().filter(|file| file.found.client == Some(client));
        let tables = files.filter_map(|file| file.config.root.get("projects"));
        tables
            .flat_map(|table| table.members())
            .map(|project| PathBuf::from(&project.key))
            .collect()
    }

    /// Whether `wrap` wrote this entry, and not the user.
    pub fn wrote(&self, file: &File, entry: &Listed) -> bool {
        let Some(proxy) = &entry.proxy else { return false };
        let Some(name) = proxy.name.as_ref().filter(|_| Path::new(&entry.launch[0]).is_absolute())
        else {
            return false;
        };
        match self.record.written.get(&file.real_path) {
            _ if entry.launch.iter().any(|word| word == "--was") => true,
            Some(names) => names.contains(name),
            None => *name == entry.name || self.record.files.contains(&file.real_path),
        }
    }

    /// The `--name` of each entry that is ours once `plan` is carried out.
    pub fn names_written(&self, file: &File, plan: &Plan) -> Vec<String> {
        // In a file that we have not changed before, what looks like ours is the user's.
        let is_known = self.record.files.contains(&file.real_path);
        let is_ours =
            |step: &&EntryPlan| step.is_change() || is_known && self.wrote(file, &step.before);
        plan.steps
            .iter()
            .filter(is_ours)
            .filter_map(|it| it.outcome().proxy.as_ref()?.name.clone())
            .collect()
    }

    /// One plan for each file.
    pub fn unwrap(&self, guard: &Guard) -> Vec<Plan> {
        self.files.iter().map(|file| self.without_proxies(file, guard)).collect()
    }

    fn without_proxies(&self, file: &File, guard: &Guard) -> Plan {
        let listed = file.config.listed(guard);
        file.config.unwrap_where(guard, &|index| self.wrote(file, &listed[index]))
    }

    /// Whether `wrap` is not known to have changed it.
    pub fn is_foreign(&self, file: &File) -> bool {
        !self.record.files.contains(&file.real_path)
    }

    /// One plan for each file, as if nothing kept it from being changed.
    pub fn wrap(&self, guard: &Guard) -> Vec<Plan> {
        let (plain, policies) =
            (self.unwrap(guard), Policies::read(self.projects_of(CLAUDE_CODE).into_iter()));
        let guards: Vec<Guard> =
            self.files.iter().map(|file| self.guard_for(file, guard)).collect();
        let mut vetoes: Vec<Vec<Option<Veto>>> = Vec::new();
        for ((file, plain), guard) in self.files.iter().zip(&plain).zip(&guards) {
            let wrapped = file.config.wrap(guard).steps;
            let veto = |(plain, wrapped): (&EntryPlan, &EntryPlan)| {
                self.veto(file, plain, wrapped.outcome(), &policies)
            };
            vetoes.push(plain.steps.iter().zip(&wrapped).map(veto).collect());
        }
        let is_changed =
            Vec::from_iter(self.files.iter().map(|it| it.is_shown && it.objection().is_none()));
        loop {
            let files = self.files.iter().zip(&guards).zip(&vetoes);
            let plans = files.map(|((file, guard), vetoes)| file.config.wrap_where(guard, vetoes));
            let mut plans: Vec<Plan> = plans.collect();
            let entry = |(file, index): Place| match is_changed[file] {
                true => plans[file].steps[index].outcome(),
                false => &plans[file].steps[index].before,
            };
            let mut is_settled = true;
            for layers in self.layered(&plain) {
                let before =
                    merged(layers.iter().map(|&(file, index)| plain[file].steps[index].outcome()));
                if means_the_same(&before, &merged(layers.iter().map(|place| entry(*place))), guard)
                {
                    continue;
                }
                for &(file, index) in &layers {
                    let other =
                        layers.iter().rfind(|(other, _)| *other != file).map_or(file, |it| it.0);
                    let other = self.files[other].found.path.display();
                    let reason = format!(
                        "its client merges it with the entry in {other}, and the result would differ"
                    );
                    is_settled &= vetoes[file][index].as_ref().is_some_and(|veto| veto.undoes);
                    vetoes[file][index] = Some(Veto::undoing(reason));
                }
            }
            if is_settled {
                self.note_layers(&mut plans, &plain);
                for (file, plan) in self.files.iter().zip(&mut plans) {
                    plan.steps.iter_mut().for_each(|step| step.sandbox.clone_from(&file.sandbox));
                }
                return plans;
            }
        }
    }

    fn veto(
        &self,
        file: &File,
        plain: &EntryPlan,
        wrapped: &Listed,
        policies: &Policies,
    ) -> Option<Veto> {
        let (WrapRecord { only, skip, .. }, name) = (&self.record, &plain.before.name);
        let has_proxy = plain.before.proxy.is_some();
        if has_proxy && !self.wrote(file, &plain.before) {
            Some(Veto::leaving("it has a proxy that you wrote yourself"))
        } else if skip.contains(name) {
            Some(Veto::undoing("`wrap --skip` named it; `wrap --all` takes that back"))
        } else if let Some(sandbox) = &file.sandbox {
            Some(Veto::undoing(sandbox))
        } else if !has_proxy && !only.is_empty() && !only.contains(name) {
            Some(Veto::leaving("`wrap --only` did not name it; `wrap --all` takes that back"))
        } else {
            let veto = wrapped
                .proxy
                .as_ref()
                .and_then(|_| policies.veto(&file.found, plain.outcome(), wrapped));
            veto.filter(|veto| veto.undoes || !has_proxy)
        }
    }

    /// A new entry gets the mode that most of its neighbours have: in its file, or else anywhere.
    fn guard_for(&self, file: &File, guard: &Guard) -> Guard {
        let commonest = |files: &mut dyn Iterator<Item = &File>| {
            let mut counts = BTreeMap::<Option<Mode>, usize>::new();
            for file in files {
                let ours = file.config.listed(guard).into_iter().filter(|it| self.wrote(file, it));
                ours.filter_map(|it| it.proxy)
                    .for_each(|it| *counts.entry(it.mode).or_default() += 1);
            }
            counts
                .into_iter()
                .max_by_key(|(mode, count)| (*count, mode.unwrap_or_default()))
                .map(|it| it.0)
        };
        let usual =
            commonest(&mut [file].into_iter()).or_else(|| commonest(&mut self.files.iter()));
        let confined =
            guard.confined.iter().filter(|it| it.file == file.found.path).cloned().collect();
        Guard { usual_mode: usual.flatten(), confined, ..guard.clone() }
    }

    /// The files that one start of `client` reads, lowest first, for each project that we know.
    fn stacks(&self, client: &str) -> Vec<Vec<usize>> {
        let scope = |file: &usize| self.files[*file].found.scope;
        let mut own: Vec<_> =
            (0..self.files.len()).filter(|it| self.files[*it].found.is_read_by(client)).collect();
        own.retain(|file| scope(file) != Scope::Plugin);
        own.sort_by_key(|file| (scope(file), self.files[*file].found.client != Some(client)));
        let with = |is_project: &dyn Fn(&usize) -> bool| -> Vec<usize> {
            let is_read = |it: &usize| {
                is_project(it) || !matches!(scope(it), Scope::Project | Scope::Elsewhere)
            };
            own.iter().copied().filter(is_read).collect()
        };
        let others = own.iter().filter(|file| scope(file) == Scope::Elsewhere);
        let here = with(&|file| scope(file) == Scope::Project);
        [here, with(&|_| false)]
            .into_iter()
            .chain(others.map(|other| with(&|file| file == other)))
            .collect()
    }

    /// Each set of entries that a client merges into one.
    fn layered(&self, plans: &[Plan]) -> Vec<Vec<Place>> {
        let stacks = [CODEX, OPENCODE].into_iter().flat_map(|client| self.stacks(client));
        stacks.flat_map(|stack| namesakes(&stack, plans)).collect()
    }

    /// Drops the entries that only hold settings for another, and marks those that are overridden
    /// in the working folder.
    fn note_layers(&self, plans: &mut [Plan], plain: &[Plan]) {
        let starts = |&(file, index): &Place| !plain[file].steps[index].before.launch.is_empty();
        let mut clients: Vec<_> = self.files.iter().filter_map(|file| file.found.client).collect();
        clients.dedup();
        for layers in
            clients.into_iter().flat_map(|client| namesakes(&self.stacks(client)[0], plain))
        {
            let mut starting = layers.into_iter().filter(starts);
            let Some(top) = starting.next_back() else { continue };
            if plans[top.0].steps[top.1].before.proxy.is_none() {
                for (file, index) in starting {
                    plans[file].steps[index].overridden_by =
                        Some(self.files[top.0].found.path.clone());
                }
            }
        }
        for layers in self.layered(plain).into_iter().filter(|layers| layers.iter().any(starts)) {
            for (file, index) in layers.into_iter().filter(|place| !starts(place)) {
                plans[file].steps[index].is_settings_only = true;
            }
        }
        plans.iter_mut().for_each(|plan| plan.steps.retain(|step| !step.is_settings_only));
    }
}

/// A file, and an entry in it.
type Place = (usize, usize);

fn namesakes(stack: &[usize], plans: &[Plan]) -> Vec<Vec<Place>> {
    let mut by_name = BTreeMap::<&str, Vec<Place>>::new();
    for &file in stack {
        let general =
            plans[file].steps.iter().enumerate().filter(|it| it.1.before.project.is_none());
        general.for_each(|(index, step)| {
            by_name.entry(&step.before.name).or_default().push((file, index))
        });
    }
    by_name.into_values().filter(|places| places.len() > 1).collect()
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
