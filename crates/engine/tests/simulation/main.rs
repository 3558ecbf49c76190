//! The real engine, queue and dispatcher on paused time, between a simulated cluster and a simulated cloud.

mod budgets;
mod claims;
mod cloud;
mod cluster;
mod contracts;
mod fleet;
mod hardships;
mod histories;
mod holds;
mod lists;
mod model;
mod neighbours;
mod previews;
mod records;
mod stops;
mod unclaimed;
mod values;
mod world;
