//! What is told of the breaker and the balancer.

pub mod hystrix;
pub mod metrics;
pub mod timeline;
pub mod viewers;
