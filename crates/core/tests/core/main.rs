//! Tests of the core through its public interface.

#![cfg(test)]

mod backups;
mod claim_templates;
mod contracts;
mod effort;
mod handles;
mod idle_tags;
mod index;
mod mounts;
mod near_misses;
mod owners;
mod parse;
mod plan;
mod properties;
mod record;
mod rules;
mod scene;
mod template_branches;
mod template_cost;
mod templates;
mod usage;
