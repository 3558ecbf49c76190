//! The real engine, queue and dispatcher on paused time, between a simulated cluster and a simulated cloud.

mod budgets;
mod cloud;
mod cluster;
mod fleet;
mod hardships;
mod histories;
mod model;
mod world;
