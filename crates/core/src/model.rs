//! What the other modules talk about: ids, Kubernetes objects, policies, settings, problems and each cloud's rules for
//! tags. It imports none of them.

mod cause;
mod cloud_rules;
mod near_miss;
mod object;
mod objects;
mod observed;
mod owner;
mod pattern;
mod policy;
mod problem;
mod protection;
mod resource;
mod rule;
mod settings;
mod string_map;
mod tables;
mod tag_list;
mod target;
mod text;
mod usage;

pub use cause::*;
pub use cloud_rules::*;
pub use near_miss::*;
pub use object::*;
pub use objects::*;
pub use observed::*;
pub use owner::*;
pub use policy::*;
pub use problem::*;
pub use protection::*;
pub use resource::*;
pub use rule::*;
pub use settings::*;
pub use string_map::*;
pub use tables::*;
pub use tag_list::*;
pub use target::*;
pub use text::*;
pub use usage::*;
