//! One worker's reqwest clients, one for each replica.
//!
//! reqwest cannot drop one connection from its pool, so the client is replaced: after a failure,
//! since its connections may be dead or tied to a bad pod, and when it is old, so that a balancer
//! behind the address can give new pods their share.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use reqwest::{Client, Method, Request};

use crate::fleet::listing::Listing;

const PATH: &str = "/api/name";
const OLD: Duration = Duration::from_secs(10);
/// Each connection that is dropped puts off the next replacement by this, or a service that fails
/// many calls would use up the system's ports.
const PAUSE_FOR_EACH: Duration = Duration::from_millis(20);

struct Pooled {
    client: Client,
    /// Built once, since doing that for each call shows in a greeting's CPU.
    request: Request,
    kept_until: Instant,
    is_old_at: Instant,
    most_in_flight: Cell<u32>,
    is_suspect: Cell<bool>,
}

impl Pooled {
    fn new(client: Client, replica: &Listing, pause: Duration) -> Rc<Self> {
        let request = replica
            .origin
            .request_on(&client, Method::GET, PATH)
            .build()
            .expect("its URL and headers are valid");
        let (kept_until, is_old_at) = (Instant::now() + pause, Instant::now() + OLD.max(pause));
        Rc::new(Self {
            client,
            request,
            kept_until,
            is_old_at,
            most_in_flight: 0.into(),
            is_suspect: false.into(),
        })
    }
}

#[derive(Default)]
pub struct Clients(RefCell<BTreeMap<u64, Rc<Pooled>>>);

impl Clients {
    pub fn lend<'a>(&self, replica: &'a Listing) -> Lent<'a> {
        let (mut clients, now) = (self.0.borrow_mut(), Instant::now());
        let pooled = match clients.get(&replica.id) {
            Some(pooled)
                if now < if pooled.is_suspect.get() { pooled.kept_until } else { pooled.is_old_at } =>
            {
                pooled.clone()
            }
            spent => {
                let pause = PAUSE_FOR_EACH * spent.map_or(0, |spent| spent.most_in_flight.get());
                let pooled = Pooled::new(replica.origin.client(usize::MAX), replica, pause);
                clients.retain(|_, other| now < other.is_old_at + OLD);
                clients.insert(replica.id, pooled.clone());
                pooled
            }
        };
        // The map holds one, and each try under way another.
        pooled.most_in_flight.update(|most| most.max(Rc::strong_count(&pooled) as u32 - 1));
        Lent { replica, pooled, went_well: false }
    }

    /// For the try after a lost connection, when the rest of any pool may be just as stale.
    pub fn lend_a_new_connection(replica: &Listing) -> Lent<'_> {
        Lent {
            replica,
            pooled: Pooled::new(replica.origin.client(0), replica, Duration::ZERO),
            went_well: false,
        }
    }
}

/// A client for one try. A try that is dropped half way, as at a timeout, has not gone well.
pub struct Lent<'a> {
    pub replica: &'a Listing,
    pooled: Rc<Pooled>,
    pub went_well: bool,
}

impl Lent<'_> {
    pub fn client(&self) -> &Client {
        &self.pooled.client
    }

    pub fn request(&self) -> Request {
        self.pooled.request.try_clone().expect("it has no body")
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        if !self.went_well {
            self.pooled.is_suspect.set(true);
            self.replica.doubt_address();
        }
    }
}
