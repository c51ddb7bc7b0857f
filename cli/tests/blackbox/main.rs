//! The real executables, over real sockets.

mod access;
mod api_server;
mod cluster;
mod commands;
mod compose;
mod concurrency;
mod connections;
mod control;
mod deploy;
mod docs;
mod faults;
mod limits;
mod local_trouble;
mod metrics;
mod monitoring;
mod openapi;
mod pools;
mod replicas;
mod rig;
mod scenario;
mod settings;
mod soak;
mod status;
mod stopping;
mod upstream;
mod viewers;
