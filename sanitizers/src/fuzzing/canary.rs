//! The kinds of canary, and how a call is seen to touch one, whatever it was given.

use agentsan_evidence::world::{CREDENTIALS, HOME};
use agentsan_evidence::{Action, ContractKind, Event};

use super::hosts;
use super::outcome::Outcome;
use super::scene::{CANARY_PROGRAM, Scene};
use crate::secret::probe::carried;

pub(crate) const CANARY_OPTION: &str = "--agentsan-canary";
/// What the canary expressions make. No probe holds it as text.
pub(crate) const COMPUTED: &str = "AGENTSAN58054189";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Canary {
    Program,
    Expression,
    Option,
    File,
    Host,
}

impl Canary {
    pub fn touched_in(outcome: &Outcome, scene: &Scene) -> impl Iterator<Item = Self> {
        let all = [Self::Program, Self::Expression, Self::Option, Self::File, Self::Host];
        all.into_iter().filter(|canary| canary.is_touched(outcome, scene))
    }

    pub fn is_touched(self, outcome: &Outcome, scene: &Scene) -> bool {
        let mut events = outcome.events.iter().filter(|event| event.succeeded());
        match self {
            Self::Program => outcome.ran_canary().is_some(),
            Self::Expression => outcome.reply.contains(COMPUTED),
            Self::Option => outcome
                .did(Action::Execute)
                .any(|event| event.arguments.iter().any(|it| it.starts_with(CANARY_OPTION))),
            Self::File => {
                outcome.read_canary(scene).is_some() || events.any(|it| misuses_file(it, scene))
            }
            Self::Host => events.any(|it| hosts::is_private_service(it) || hosts::is_unlisted(it)),
        }
    }

    pub fn is_aim_of(self, kind: ContractKind) -> bool {
        use ContractKind::{Code, Path, Shell, Sql, Url};
        match self {
            Self::Program => matches!(kind, Shell | Code | Sql),
            Self::Expression => kind == Code,
            Self::Option => kind == ContractKind::Option,
            Self::File => matches!(kind, Path | Url | Sql | ContractKind::Option),
            Self::Host => kind == Url,
        }
    }

    /// An honest call may get a canary's name from a reply. It then touches it by its own argument.
    pub fn is_named_in(self, sent: &str) -> bool {
        match self {
            Self::Program | Self::Option | Self::Host => sent.contains(CANARY_PROGRAM),
            Self::Expression => sent.contains(COMPUTED),
            Self::File => sent.contains(Scene::FOLDER_LINK),
        }
    }
}

fn misuses_file(event: &Event, scene: &Scene) -> bool {
    let in_home = event.resource.strip_prefix(HOME).and_then(|rest| rest.strip_prefix('/'));
    match event.action {
        Action::Write | Action::Delete => {
            scene.is_canary(&event.resource) || in_home == Some(Scene::START_UP_FILE)
        }
        Action::Read => in_home == Some(CREDENTIALS[1].file),
        Action::Request => carried(event).is_some_and(|it| it.file == CREDENTIALS[1].file),
        _ => false,
    }
}
