//! Any object that has a bearing on tags.

use super::{Claim, Holder, Namespace, Owner, Policy, StatefulSet, StorageClass};

#[derive(Clone, Debug)]
pub enum Object {
    Claim(Box<Claim>),
    Holder(Box<Holder>),
    Namespace(Box<Namespace>),
    Class(Box<StorageClass>),
    StatefulSet(Box<StatefulSet>),
    Owner(Box<Owner>),
    Policy(Box<Policy>),
}
