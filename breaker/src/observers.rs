use std::sync::OnceLock;

use crate::Event;

/// A list that only grows, so that reading it for each call takes no lock.
#[derive(Default)]
pub(crate) struct Observers(OnceLock<Box<(Observer, Observers)>>);

type Observer = Box<dyn Fn(Event<'_>) + Send + Sync>;

impl Observers {
    pub fn add(&self, observer: Observer) {
        let (mut rest, mut link) = (self, Box::new((observer, Self::default())));
        while let Err(taken) = rest.0.set(link) {
            link = taken;
            rest = &rest.0.wait().1;
        }
    }

    /// With no observers, the event is never made.
    #[inline]
    pub fn tell<'a>(&self, event: impl Fn() -> Event<'a>) {
        let mut rest = self;
        while let Some(link) = rest.0.get() {
            link.0(event());
            rest = &link.1;
        }
    }
}
