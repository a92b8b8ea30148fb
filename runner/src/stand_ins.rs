//! What takes the place of programs, services and files in a rehearsal.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use agentsan_evidence::world::{Planted, World};
use agentsan_sandbox::protocol::Spec;
use agentsan_sandbox::tree::entries;
use agentsan_sandbox::{REPLACEMENTS, STAND_INS};

/// Besides these, any program that is started and missing gets a stand-in.
#[derive(Clone, Default)]
pub struct StandIns {
    /// What programs and hosts answer, and which programs are never the real ones.
    pub world: World,
    /// Missing programs that are looked for before they are started.
    pub programs: BTreeSet<PathBuf>,
    /// Of the loopback, where the sinkhole answers.
    pub ports: BTreeSet<u16>,
    pub files: Vec<Planted>,
}

impl StandIns {
    pub(crate) fn stage(&self, spec: &mut Spec, env: &mut BTreeMap<String, String>) {
        let search_path = env.entry("PATH".into()).or_default();
        // A whole path, or a `PATH` that a script sets, must not lead to the real one either.
        let mut places = self.programs.clone();
        for folder in program_folders(search_path) {
            for name in &self.world.replaced {
                let path = folder.join(name);
                let Ok(real) = path.canonicalize() else { continue };
                places.insert(path);
                // One under another name serves many programs.
                places.extend(Some(real).filter(|it| it.ends_with(name)));
            }
        }
        spec.stand_ins.extend(places);
        spec.network.private_ports.extend(&self.ports);
        *search_path = format!("{REPLACEMENTS}:{search_path}:{STAND_INS}");
    }
}

/// With those that a version manager's shims put on the `PATH` of what they start.
fn program_folders(search_path: &str) -> BTreeSet<PathBuf> {
    let on_path = || search_path.split(':').map(Path::new);
    let managers = on_path().filter(|it| it.ends_with("shims")).filter_map(Path::parent);
    let versions = managers.flat_map(|top| {
        entries(&top.join("versions"))
            .chain(entries(&top.join("installs")).flat_map(|it| entries(&it)))
    });
    let folders = on_path().map(Path::to_owned).chain(versions.map(|it| it.join("bin")));
    folders.flat_map(|it| it.canonicalize()).collect()
}
