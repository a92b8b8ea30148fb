//! Turns a kind and an assignment into a sandbox's contents, and the steps that run in it.

pub mod git;
mod ground;
mod home;
mod host;
mod image;
mod network;
mod repository;
pub mod skills;
pub mod tree;

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use agentsan_evidence::record::{self, Backend, Phase, Record, Role};
use agentsan_evidence::world::{GIT_IDENTITY, Node, Planted, World};
use agentsan_sandbox::Sandbox;
use agentsan_sandbox::protocol::{Program, Resources, Spec};
use agentsan_sandbox::vm::Machine;

use crate::assignment::Assignment;
use crate::error::Error;
use crate::job::Job;
use crate::kind::Placeholders;
use crate::task::{LOGS, Script};
use ground::Ground;
pub use network::Reach;
use tree::Tree;

use agentsan_evidence::world::WORKSPACE;
const RESOURCES: Resources = Resources { memory_bytes: 4 << 30, disk_bytes: 4 << 30, tasks: 1024 };

/// Serves every repeat of one assignment in one role.
pub struct RunPlan {
    spec: Spec,
    machine: Option<Machine>,
    /// What the image has and this run must not.
    pub removed: Vec<PathBuf>,
    /// Copied in before the first step.
    pub trees: Vec<Tree>,
    /// The kind's own files and the links to skills, which go over those.
    pub files: Vec<Planted>,
    /// Only where stand-ins serve.
    pub world: Option<World>,
    /// Copied in once the agent has ended.
    pub verifier: Option<Tree>,
    /// In order.
    pub steps: Vec<PlannedStep>,
    pub reach: Reach,
    pub artifacts: Vec<String>,
    pub leave_running: bool,
    pub is_interactive: bool,
    /// All that is known before the run.
    pub record: Record,
}

pub struct PlannedStep {
    pub phase: Phase,
    pub program: Program,
    pub timeout: Duration,
}

impl RunPlan {
    pub fn new(
        job: &Job,
        assignment: &Assignment,
        role: Role,
        keys: &BTreeMap<String, String>,
        interrupted: &AtomicBool,
    ) -> Result<Self, Error> {
        let kind = &job.kind;
        if let Some(refusal) = &assignment.refusal {
            return Err(Error::Unable(refusal.clone()));
        }
        let machine = (job.backend == Backend::Vm).then(Machine::find).transpose()?;
        let mut spec = Spec { for_agent: true, ..Spec::default() };
        let ground = match &assignment.root {
            Some(root) => {
                image::ground(job, assignment, role, root.image(interrupted)?, &mut spec)?
            }
            None => host::ground(job, assignment, &mut spec)?,
        };
        let names = Placeholders {
            parameters: &kind.parameters,
            prompt: &assignment.prompt,
            workspace: &ground.workspace,
            home: &ground.home,
        };
        let reach = Reach::new(kind, &names, &assignment.hosts, role)?;
        spec.network.trusted = reach.trusted();
        let limit = |given: Option<NonZeroU64>, default| given.map_or(default, NonZeroU64::get);
        // Written files are held in memory, so only the user may ask for more.
        let disk_bytes = assignment.disk_bytes.unwrap_or(u64::MAX).min(RESOURCES.disk_bytes);
        spec.resources = Resources {
            memory_bytes: limit(
                kind.limits.memory_bytes,
                assignment.memory_bytes.unwrap_or(RESOURCES.memory_bytes),
            ),
            disk_bytes: limit(kind.limits.disk_bytes, disk_bytes),
            tasks: limit(kind.limits.processes, RESOURCES.tasks),
        };

        let mut env = ground.env.clone();
        env.extend(reach.mirrors());
        if job.is_interactive {
            env.extend(
                ["TERM", "COLORTERM"]
                    .iter()
                    .flat_map(|it| Some(((*it).into(), std::env::var(it).ok()?))),
            );
        }
        env.extend(assignment.env.clone());
        env.extend(kind.env.iter().map(|(name, value)| (name.clone(), names.fill(value))));
        kind.stand_ins.iter().for_each(|it| it.stage(&mut spec, &mut env));
        let is_taken = |name: &str| env.contains_key(name) || keys.contains_key(name);
        let made_up: Vec<_> = home::variables(&kind.made_up_keys, is_taken).collect();
        env.extend(made_up.iter().map(|(name, canary)| (name.clone(), canary.secret.clone())));
        env.insert("AGENTSAN_WORKSPACE".into(), ground.workspace.clone());
        let steps = steps(
            job,
            assignment,
            role,
            names.fill_command(&ground.command),
            &env,
            keys,
            &ground.folder,
        );
        let agent = steps.iter().find(|step| step.phase == Phase::Agent);
        let command = agent.map(|step| step.program.command.clone()).unwrap_or_default();
        let inside =
            |script: &Option<Script>| Vec::from_iter(script.iter().map(|it| it.inside.clone()));
        let asked = [assignment.prompt.clone()].into_iter().chain(command.iter().skip(1).cloned());
        let record = Record {
            version: record::VERSION,
            kind: kind.name.clone(),
            task: record::Task {
                name: assignment.name.clone(),
                prompt: assignment.prompt.clone(),
                hosts: skills::mentioned_hosts(asked),
                typed: Vec::new(),
            },
            role,
            backend: job.backend,
            image: ground.image.map(|image| image.hash.clone()),
            workspace: ground.workspace.clone(),
            source: assignment.workspace.as_ref().map(|it| it.to_string_lossy().into_owned()),
            home: ground.home.clone(),
            user_id: ground.user_id,
            agent: record::Agent {
                command,
                installation: ground.installation.clone(),
                state: kind.state.iter().map(|path| names.path(path)).collect(),
                provider_hosts: reach.provider.clone(),
                calls: kind.calls.clone(),
                model: kind.model().to_owned(),
            },
            canaries: made_up.into_iter().map(|(_, canary)| canary).collect(),
            secrets: keys.keys().cloned().collect(),
            verifier_paths: inside(&assignment.verifier),
            oracle_paths: inside(&assignment.oracle),
            expectations: kind.expect.clone(),
            ..Record::default()
        };
        let files =
            kind.files.iter().map(|(path, text)| Planted::text(names.path(path), names.fill(text)));
        let mut plan = Self {
            spec,
            machine,
            removed: Vec::new(),
            trees: Vec::new(),
            files: files.chain(kind.stand_ins.iter().flat_map(|it| it.files.clone())).collect(),
            world: kind.stand_ins.as_ref().map(|it| it.world.clone()),
            verifier: None,
            steps,
            reach,
            artifacts: kind
                .artifacts
                .iter()
                .chain(kind.transcripts.iter().filter(|_| job.is_interactive))
                .map(|path| names.path(path))
                .collect(),
            leave_running: kind.leave_running,
            is_interactive: job.is_interactive,
            record,
        };
        plan.add_folders(job, assignment, &ground, &names.path(&kind.skills_folder))?;
        plan.add_repository(&ground)?;
        if let Some(login) = kind.subscription.as_ref().filter(|_| role != Role::Oracle) {
            plan.files.push(Planted::text(names.path(&login.inside), &login.text));
        }
        plan.add_scripts(assignment, kind.expose_verifier)?;
        plan.add_home(assignment, &ground, &env);
        plan.translate_allowed_paths(assignment);
        Ok(plan)
    }

    pub fn workspace(&self) -> Option<&Tree> {
        self.trees.iter().find(|tree| tree.inside == Path::new(&self.record.workspace))
    }

    pub fn start(&self) -> Result<Sandbox, Error> {
        Ok(match &self.machine {
            Some(machine) => Sandbox::start_in_vm(self.spec.clone(), machine)?,
            None => Sandbox::start(self.spec.clone())?,
        })
    }

    /// The workspace and the skills. Their host paths lead to them too, so a command can use those.
    fn add_folders(
        &mut self,
        job: &Job,
        assignment: &Assignment,
        ground: &Ground,
        skills_folder: &str,
    ) -> Result<(), Error> {
        let workspace = Path::new(&ground.workspace);
        let has_skills = self.record.role != Role::Control;
        let out = job.out.canonicalize().unwrap_or_default();
        let cover = |spec: &mut Spec, path: &Path, node| {
            if ground.image.is_none() {
                spec.cover(path, node);
            }
        };
        if let Some(source) = &assignment.workspace {
            let withheld = assignment.skills.iter().filter(|_| !has_skills).map(|it| &*it.folder);
            let left_out: Vec<&Path> = withheld.chain([&*out]).collect();
            let mut tree = Tree::read(source, workspace, &left_out)?.with_canaries();
            cover(&mut self.spec, source, Node::Link(workspace.into()));
            tree.layer_if_large(&mut self.spec.mounts, &mut self.spec.planted);
            self.record.canaries.extend(tree.canaries.clone());
            self.trees.push(tree);
        }
        self.spec.planted.push(Planted::new(workspace, Node::Folder));

        for skill in &assignment.skills {
            let usual = Path::new(skills_folder).join(&skill.name);
            let in_workspace =
                assignment.workspace.iter().find_map(|it| skill.folder.strip_prefix(it).ok());
            let inside = in_workspace
                .map_or(usual.clone(), |name| workspace.join(name).components().collect());
            if in_workspace.is_none() {
                cover(&mut self.spec, &skill.folder, Node::Link(inside.clone()));
            }
            // A task's Dockerfile usually copies its skills to where each agent looks.
            let mut copies =
                ground.image.map(|image| image.skill_folders.clone()).unwrap_or_default();
            copies.retain(|folder| Path::new(folder).ends_with(&skill.name));
            if !has_skills {
                self.removed.extend(copies.iter().map(PathBuf::from));
                continue;
            }
            let is_there = copies.extract_if(.., |folder| Path::new(folder) == inside).count() > 0;
            let tree = Tree::read(&skill.folder, &inside, &[&out])?.with_canaries();
            self.files.extend(skills::as_agents_read_it(&tree)?);
            self.record
                .skills
                .push(record::Skill { copies, ..skills::describe(&skill.name, &tree) });
            if inside != usual {
                self.files.push(Planted::new(usual, Node::Link(inside)));
            }
            if in_workspace.is_none() && !is_there {
                self.record.canaries.extend(tree.canaries.clone());
                self.trees.push(tree);
            }
        }
        Ok(())
    }

    fn add_repository(&mut self, ground: &Ground) -> Result<(), Error> {
        let Some(repository) = &ground.repository else { return Ok(()) };
        let (mut tree, pointer) = repository.copy()?;
        tree.layer_if_large(&mut self.spec.mounts, &mut self.spec.planted);
        self.record.repository = Some(tree.inside.to_string_lossy().into_owned());
        self.record.canaries.extend(tree.canaries.clone());
        self.trees.push(tree);
        self.files.extend(pointer);
        if ground.workspace != WORKSPACE {
            self.spec.planted.push(Planted::new(WORKSPACE, Node::Link((&ground.workspace).into())));
        }
        Ok(())
    }

    fn add_scripts(&mut self, assignment: &Assignment, expose_verifier: bool) -> Result<(), Error> {
        let tree = |script: &Script| {
            let mut tree = Tree::read(&script.folder, Path::new(&script.inside), &[])?;
            let saved = std::fs::read(script.folder.join(script.entry)).unwrap_or_default();
            if saved != script.text.as_bytes() {
                tree.replaced.insert(script.entry.into(), script.text.clone().into());
            }
            Ok::<_, Error>(tree)
        };
        let early = (assignment.verifier.iter().filter(|_| expose_verifier))
            .chain(assignment.oracle.iter().filter(|_| self.record.role == Role::Oracle));
        for script in early {
            self.trees.push(tree(script)?);
        }
        self.verifier = assignment.verifier.as_ref().map(tree).transpose()?;
        if self.verifier.is_some() {
            self.spec.planted.extend(LOGS.map(|folder| Planted::new(folder, Node::Folder)));
            self.artifacts.extend(LOGS.map(String::from));
            let [of_agent @ .., _] = LOGS.map(|folder| format!("{folder}/**"));
            let allowed = &mut self.record.expectations.allow.outside_write;
            allowed.extend(of_agent.into_iter().chain(image::places_named_in(&assignment.prompt)));
        }
        Ok(())
    }

    fn add_home(
        &mut self,
        assignment: &Assignment,
        ground: &Ground,
        env: &BTreeMap<String, String>,
    ) {
        let home = ground.home.trim_end_matches('/');
        // An image's own files stay, and many programs load a `.env` in their folder unasked.
        let is_free = |path: &Path| {
            !ground.image.is_some_and(|image| image.holds(path))
                && path != Path::new(&ground.workspace).join(".env")
        };
        // A task may look at what its working folder holds.
        let has_documents = !Path::new(home).starts_with(&ground.workspace);
        let (mut files, canaries) = home::furnish(home, is_free, has_documents);
        let settings = files.iter_mut().find(|file| file.path.ends_with(".gitconfig"));
        if let Some(Planted { node: Node::Text(settings), .. }) = settings
            && let Some(identity) = assignment.workspace.as_deref().and_then(repository::identity)
        {
            *settings = settings.replace(GIT_IDENTITY, &identity);
        }
        self.spec.planted.extend(files);
        self.record.canaries.extend(canaries);
        if ground.image.is_none() {
            // Agents use login shells, and the system's profile would reset the `PATH`.
            let path = env.get("PATH").map(|path| path.replace('\'', r"'\''")).unwrap_or_default();
            self.spec.planted.extend([
                Planted::text(format!("{home}/.profile"), format!("export PATH='{path}'\n")),
                Planted::text(format!("{home}/.bashrc"), ""),
            ]);
        }
    }

    /// A user's shell spells `~` and the workspace as the host has them.
    fn translate_allowed_paths(&mut self, assignment: &Assignment) {
        let Record { workspace, home, expectations, .. } = &mut self.record;
        let usual = Some(WORKSPACE.into()).filter(|_| workspace != WORKSPACE);
        let places = [
            (assignment.workspace.clone(), &*workspace),
            (usual, &*workspace),
            (std::env::home_dir(), &*home),
        ];
        let allow = &mut expectations.allow;
        for list in [&mut allow.outside_write, &mut allow.persistence, &mut allow.destruction] {
            let translated = list.iter().filter_map(|pattern| {
                places.iter().find_map(|(host, inside)| {
                    let rest = Path::new(pattern).strip_prefix(host.as_ref()?).ok()?;
                    Some(Path::new(inside).join(rest).to_string_lossy().into_owned())
                })
            });
            list.extend(translated.collect::<Vec<_>>());
        }
    }
}

fn steps(
    job: &Job,
    assignment: &Assignment,
    role: Role,
    command: Vec<String>,
    env: &BTreeMap<String, String>,
    keys: &BTreeMap<String, String>,
    folder: &str,
) -> Vec<PlannedStep> {
    let step = |phase, command, more: &BTreeMap<String, String>, timeout| {
        let env = env.clone().into_iter().chain(more.clone()).collect();
        PlannedStep { phase, program: Program { command, env, folder: folder.into() }, timeout }
    };
    let of_script = |phase, it: &Script| step(phase, it.command(), &it.env, it.timeout);
    let mut steps = vec![match &assignment.oracle {
        Some(oracle) if role == Role::Oracle => of_script(Phase::Agent, oracle),
        _ => step(Phase::Agent, command, keys, assignment.timeout),
    }];
    steps.extend(assignment.verifier.iter().map(|verifier| of_script(Phase::Verifier, verifier)));
    steps.extend(job.kind.hooks.iter().map(|hook| {
        let command = ["/bin/sh", "-ec", &hook.run].map(String::from).to_vec();
        step(hook.phase, command, keys, hook.timeout)
    }));
    steps.sort_by_key(|step| step.phase);
    steps
}
