//! How many second tries a service can be asked to bear.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::CallError;

/// One second try that fails costs as much as this many successes earn.
const PRICE: u32 = 5;
const MOST: u32 = 20 * PRICE;

/// A budget for second tries: each is paid for first, and paid back if it works. Clones share one.
///
/// Second tries are free while they work, 20 at a time. Once they stop working there is one for every five
/// successes, so a service that is failing gets little more load than it would without them.
#[derive(Clone, Debug)]
pub struct RetryBudget(Arc<AtomicU32>);

impl Default for RetryBudget {
    fn default() -> Self {
        Self(Arc::new(AtomicU32::new(MOST)))
    }
}

impl RetryBudget {
    /// Makes `call`, and once more if it fails and the budget allows. A refusal or a timeout is not
    /// tried again: the breaker has spoken, or the caller has waited long enough.
    ///
    /// ```
    /// use halfopen_breaker::{Breaker, RetryBudget};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let (breaker, budget) = (Breaker::builder(std::time::Duration::from_secs(1)).build()?, RetryBudget::default());
    /// let mut replies = [Err("reset"), Ok(3)].into_iter();
    /// let price = budget.retry(|| breaker.call(std::future::ready(replies.next().unwrap()))).await;
    /// assert_eq!(price, Ok(3));
    /// # Ok(())
    /// # }
    /// ```
    pub async fn retry<T, E, F>(&self, mut call: impl FnMut() -> F) -> Result<T, CallError<E>>
    where
        F: Future<Output = Result<T, CallError<E>>>,
    {
        let result = match call().await {
            Err(CallError::Failed(_)) if self.withdraw() => call().await.inspect(|_| self.pay_back()),
            first => first,
        };
        result.inspect(|_| self.earn())
    }

    pub(crate) fn has_one(&self) -> bool {
        self.0.load(Relaxed) >= PRICE
    }

    /// Before the try, or calls that fail together would all find the budget full.
    pub(crate) fn withdraw(&self) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |balance| balance.checked_sub(PRICE)).is_ok()
    }

    pub(crate) fn pay_back(&self) {
        self.add(PRICE);
    }

    pub(crate) fn earn(&self) {
        self.add(1);
    }

    fn add(&self, amount: u32) {
        self.0
            .fetch_update(Relaxed, Relaxed, |balance| (balance < MOST).then(|| MOST.min(balance + amount)))
            .ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spend_all(budget: &RetryBudget) -> usize {
        std::iter::from_fn(|| budget.withdraw().then_some(())).count()
    }

    #[test]
    fn five_successes_pay_for_one_failed_second_try_up_to_twenty() {
        let budget = RetryBudget::default();
        assert_eq!(spend_all(&budget), 20);
        for (successes, second_tries) in [(4, 0), (1, 1), (1000, 20)] {
            (0..successes).for_each(|_| budget.earn());
            assert_eq!(spend_all(&budget), second_tries);
        }
    }
}
