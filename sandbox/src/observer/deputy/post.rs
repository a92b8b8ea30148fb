//! One program's listener, and how many deputies wait at it.
//!
//! For one busy thread, it is quickest when a lone deputy takes turns with it on its core. That
//! would crowd several busy threads onto one core, so for those each core gets a deputy.

use std::os::fd::OwnedFd;
use std::sync::{Condvar, Mutex, PoisonError};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::lock::lock;
use crate::notification::{Listener, Notification};

/// Each notification wakes all that wait, so more would cost more than they save.
const MOST_DEPUTIES: usize = 4;
/// Callers are a crowd if this many in a window of calls follow another thread's.
const CROWD: u32 = 12;
const WINDOW: u32 = 128;

pub struct Post {
    listener: Listener,
    cores: CpuSet,
    pub deputies: usize,
    traffic: Mutex<Traffic>,
    changed: Condvar,
}

#[derive(Default)]
struct Traffic {
    last_caller: i32,
    calls: u32,
    turns: u32,
    is_crowd: bool,
    has_ended: bool,
}

impl Post {
    pub fn new(listener: OwnedFd, is_parallel: bool) -> std::io::Result<Self> {
        let (listener, cores) = (Listener::new(listener), sched_getaffinity(None)?);
        let deputies = if is_parallel { MOST_DEPUTIES.min(cores.count() as usize) } else { 1 };
        Ok(Self { listener, cores, deputies, traffic: Mutex::default(), changed: Condvar::new() })
    }

    /// Gives `attend` the calls that fall to the deputy of this number, until none can come.
    pub fn serve(&self, number: usize, mut attend: impl FnMut(Notification)) {
        let mut is_bound = false;
        while let Some(call) = self.listener.next() {
            let caller = call.thread.0;
            attend(call);
            if self.deputies > 1 {
                let is_crowd = self.note(caller, number);
                if std::mem::replace(&mut is_bound, is_crowd) != is_crowd {
                    self.bind(is_crowd.then_some(number));
                }
            }
        }
        lock(&self.traffic).has_ended = true;
        self.changed.notify_all();
    }

    /// Gives whether there is a crowd. All deputies but the first wait here for one.
    fn note(&self, caller: i32, number: usize) -> bool {
        let mut traffic = lock(&self.traffic);
        traffic.turns += u32::from(std::mem::replace(&mut traffic.last_caller, caller) != caller);
        traffic.calls += 1;
        if traffic.calls == WINDOW {
            let is_crowd = traffic.turns >= CROWD;
            if is_crowd != traffic.is_crowd {
                self.listener.share_core(!is_crowd);
                self.changed.notify_all();
            }
            (traffic.is_crowd, traffic.calls, traffic.turns) = (is_crowd, 0, 0);
        }
        let is_spare = |it: &mut Traffic| number > 0 && !it.is_crowd && !it.has_ended;
        self.changed.wait_while(traffic, is_spare).unwrap_or_else(PoisonError::into_inner).is_crowd
    }

    /// Where there are more cores than deputies, the scheduler places them better.
    fn bind(&self, number: Option<usize>) {
        let mut cores = self.cores;
        if let Some(number) = number.filter(|_| self.deputies == cores.count() as usize) {
            let all = (0..CpuSet::MAX_CPU).filter(|core| self.cores.is_set(*core));
            all.enumerate().filter(|(nth, _)| *nth != number).for_each(|(_, it)| cores.unset(it));
        }
        // A deputy that can't be bound only costs time.
        let _ = sched_setaffinity(None, &cores);
    }
}
