//! How many requests the instance can take at once, learned from its 429s and from its queueing.

use std::time::Duration;

use tokio::time::Instant;

/// Each step down keeps this share of the slots.
const STEP: f64 = 0.75;
const FEWEST: usize = 2;
/// Requests that take this many times their usual time have queued at the instance.
const QUEUED: f64 = 1.5;
/// A smaller rise is noise, whatever its ratio.
const LEAST_RISE: f64 = 0.1;
/// A step down that cuts the time by less than this did not help.
const LEAST_GAIN: f64 = 0.93;
const FEWEST_SAMPLES: usize = 8;

pub struct Limit {
    ceiling: usize,
    pub slots: usize,
    /// Requests that were sent before this say nothing about the present limit.
    changed: Instant,
    round: Round,
    /// The mean time of a request, in seconds, when it does not queue.
    usual: f64,
    /// The slots and the mean time before a step down whose effect is still to be seen.
    trial: Option<(usize, f64)>,
}

/// About one request for each slot.
#[derive(Default)]
struct Round {
    samples: usize,
    seconds: f64,
    /// Of the samples, those that ended with every slot in use.
    full: usize,
}

impl Limit {
    pub fn new(ceiling: usize, now: Instant) -> Self {
        Self { ceiling, slots: ceiling, changed: now, round: Round::default(), usual: f64::INFINITY, trial: None }
    }

    /// The instance had no room for a request.
    pub fn turned_away(&mut self, sent: Instant, now: Instant) {
        if sent >= self.changed {
            self.trial = None;
            self.step_down(now);
        }
    }

    pub fn answered(&mut self, sent: Instant, took: Duration, was_full: bool) {
        if sent < self.changed {
            return;
        }
        self.round.samples += 1;
        self.round.seconds += took.as_secs_f64();
        self.round.full += usize::from(was_full);
        if self.round.samples < (self.slots / 2).max(FEWEST_SAMPLES) {
            return;
        }
        let Round { samples, seconds, full } = std::mem::take(&mut self.round);
        let mean = seconds / samples as f64;
        self.usual = self.usual.min(mean);
        let now = sent + took;
        match self.trial.take() {
            // The instance has become slower whatever we send, so fewer slots would only waste it.
            Some((slots, before)) if mean > before * LEAST_GAIN => {
                self.usual = mean;
                self.set(slots, now);
            }
            _ if full * 2 > samples && mean > (self.usual * QUEUED).max(self.usual + LEAST_RISE) => {
                self.trial = Some((self.slots, mean));
                self.step_down(now);
            }
            _ => self.slots = self.ceiling.min(self.slots + 1),
        }
    }

    fn step_down(&mut self, now: Instant) {
        self.set(((self.slots as f64 * STEP) as usize).max(FEWEST).min(self.ceiling), now);
    }

    fn set(&mut self, slots: usize, now: Instant) {
        self.slots = slots;
        self.changed = now;
        self.round = Round::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limit after each of 2,000 requests. `seconds` gives a request's time from its number and the limit.
    fn limits(seconds: impl Fn(usize, usize) -> f64) -> Vec<usize> {
        let mut now = Instant::now();
        let mut limit = Limit::new(48, now);
        let step = |index| {
            let took = Duration::from_secs_f64(seconds(index, limit.slots));
            limit.answered(now, took, true);
            now += took;
            limit.slots
        };
        (0..2_000).map(step).collect()
    }

    #[test]
    fn it_settles_a_little_above_the_threads_of_an_instance_that_queues() {
        let limits = limits(|index, slots| if index < 24 { 0.7 } else { 0.7 * (slots as f64 / 16.0).max(1.0) });
        assert!(limits[500..].iter().all(|slots| (16..=26).contains(slots)), "{limits:?}");
    }

    #[test]
    fn it_stays_up_for_an_instance_that_has_only_become_slower() {
        let limits = limits(|index, _| if index < 100 { 0.1 } else { 2.0 });
        assert!(limits.iter().all(|slots| *slots >= 36) && limits[500..].iter().all(|slots| *slots == 48));
    }

    #[test]
    fn one_burst_of_refusals_is_one_step_down() {
        let sent = Instant::now();
        let mut limit = Limit::new(32, sent);
        (0..20).for_each(|_| limit.turned_away(sent, sent + Duration::from_millis(5)));
        assert_eq!(limit.slots, 24);
    }
}
