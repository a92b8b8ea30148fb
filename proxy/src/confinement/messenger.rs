//! Carries the monitor's news from its threads to the proxy's.

use std::sync::{Arc, mpsc};

use agentsan_confinement::{Referee, Reply, Tier};
use agentsan_evidence::confinement::{Denial, Need};
use agentsan_guard::consent::Consent;
use tokio::sync::Notify;

use super::denial::granted_by;

pub enum News {
    /// With the variables that are withheld.
    Started(Tier, Vec<String>),
    /// With where the server waits for an answer, if it does. Dropping that says no.
    Denied(Denial, Option<mpsc::Sender<Reply>>),
    Used(Need),
}

pub struct Messenger {
    consent: Arc<Consent>,
    news: mpsc::Sender<News>,
    bell: Arc<Notify>,
}

impl Messenger {
    pub fn new(consent: Arc<Consent>) -> (Self, mpsc::Receiver<News>, Arc<Notify>) {
        let ((news, heard), bell) = (mpsc::channel(), Arc::new(Notify::new()));
        (Self { consent, news, bell: Arc::clone(&bell) }, heard, bell)
    }

    fn tell(&self, news: News) {
        // Nobody listens once the relay has ended.
        let _ = self.news.send(news);
        self.bell.notify_one();
    }
}

impl Referee for Messenger {
    fn allowed(&self) -> Vec<Need> {
        let stored = self.consent.allowed.as_ref().and_then(|it| it.all().ok());
        granted_by(stored.unwrap_or_default(), &self.consent.server)
    }

    fn ask(&self, denial: Denial) -> Reply {
        let (reply, replied) = mpsc::channel();
        self.tell(News::Denied(denial, Some(reply)));
        replied.recv().unwrap_or(Reply::None)
    }

    fn denied(&self, denial: Denial) {
        self.tell(News::Denied(denial, None));
    }

    fn used(&self, need: Need) {
        self.tell(News::Used(need));
    }

    fn started(&self, tier: Tier, withheld: &[String]) {
        self.tell(News::Started(tier, withheld.to_vec()));
    }
}
