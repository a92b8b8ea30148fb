//! Why a call was not simply made.

use std::io;

use agentsan_evidence::confinement::{Denial, DenialKind, Need};
use agentsan_sandbox::notification::Answer;
use rustix::io::Errno;

/// `None` if the call has been answered already.
pub type Outcome = Result<Option<Answer>, Halt>;

pub const GOES_ON: Outcome = Ok(Some(Answer::Proceed));
pub const DONE: Outcome = Ok(Some(Answer::Done));

pub enum Halt {
    /// As it would with no confinement, or with nothing that could be granted.
    Fails(Errno),
    Denied(Box<Refusal>),
    /// Something has changed meanwhile.
    Again,
    /// It may take long, so it needs a thread of its own.
    MustWait,
}

pub struct Refusal {
    pub errno: Errno,
    pub denial: Denial,
    /// Without a yes, the call is made on a private file in place of the user's.
    pub is_soft: bool,
}

/// How a call is being tried.
#[derive(Clone, Copy, Default)]
pub struct Try {
    pub may_wait: bool,
    /// A soft refusal stands.
    pub stays_private: bool,
}

impl Halt {
    pub fn denied(errno: Errno, need: Need, asked: Option<String>, kind: DenialKind) -> Self {
        Self::Denied(Refusal { errno, denial: Denial { need, asked, kind }, is_soft: false }.into())
    }

    pub fn softened(mut self) -> Self {
        if let Self::Denied(refusal) = &mut self {
            refusal.is_soft = refusal.denial.kind != DenialKind::Sensitive;
        }
        self
    }
}

impl Try {
    pub fn wait(self) -> Result<(), Halt> {
        self.may_wait.then_some(()).ok_or(Halt::MustWait)
    }
}

impl From<Errno> for Halt {
    fn from(errno: Errno) -> Self {
        Self::Fails(errno)
    }
}

impl From<io::Error> for Halt {
    fn from(cause: io::Error) -> Self {
        Self::Fails(Errno::from_io_error(&cause).unwrap_or(Errno::ACCESS))
    }
}
