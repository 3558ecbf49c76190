//! The real engine, queue and dispatcher on paused time, between a simulated cluster and a simulated cloud.

#![cfg(test)]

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
mod rate_limits;
mod records;
mod stops;
mod unclaimed;
mod values;
mod world;
