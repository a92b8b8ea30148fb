//! The tracer's dealings with the deputies: it records their calls, and follows those that they
//! hand over.

use std::io;

use agentsan_evidence::Event;
use rustix::io::Errno;

use super::Observer;
use super::deputy::is_for_deputies;
use crate::notification::Answer;
use crate::syscalls::{self, Syscall};
use crate::tracee::Tracee;

/// The kernel's own results for a call that a signal cut short: restarted if the handler says so,
/// and restarted in any case.
const MAY_RESTART: i64 = -512;
const RESTARTS: i64 = -513;

impl Observer {
    /// Must come before anything is reported that these calls may have led to.
    pub fn collect(&mut self, events: &mut Vec<Event>) {
        for made in self.deputies.take_made() {
            let micros = made.when.duration_since(self.started).as_micros() as u64;
            let happened = made.events.into_iter().map(|event| Event { micros, ..event });
            self.record(made.thread, made.syscall, made.result, happened, events);
        }
    }

    /// A waiting thread can't be told to stop at its call's end, so each begins its call again.
    pub fn take_over(&mut self) {
        for call in self.deputies.take_handed_over() {
            if call.thread.interrupt().is_ok() {
                self.recalled.insert(call.thread.0);
                call.answer(Answer::Fail(Errno::from_raw_os_error(-RESTARTS as i32)));
            }
        }
    }

    pub(super) fn is_for_deputies(&self, number: u64) -> Option<&'static Syscall> {
        syscalls::by_number(number).filter(|syscall| is_for_deputies(syscall, self.for_agent))
    }

    /// A signal can come while a call waits for a deputy. The program expects no `EINTR` from it.
    pub(super) fn before_signal(&mut self, thread: Tracee) -> io::Result<()> {
        if !self.has_deputies || self.cut_short.remove(&thread.0) {
            return Ok(());
        }
        thread.revise_result(|number, result| {
            (result == MAY_RESTART && self.is_for_deputies(number).is_some()).then_some(RESTARTS)
        })
    }

    /// From now on, a deputy could open what this process can't.
    pub(super) fn restrict(&mut self, thread: i32) {
        self.family.restrict(thread);
        let restricted = self.family.threads().filter(|it| self.family.is_restricted(*it));
        restricted.for_each(|thread| self.deputies.hand_over_all_of(thread));
    }
}
