//! Any object that has a bearing on tags.

use super::{Claim, Namespace, Owner, Policy, StatefulSet, StorageClass, StorageObject};

#[derive(Clone, Debug)]
pub enum Object {
    Claim(Box<Claim>),
    Storage(Box<StorageObject>),
    Namespace(Box<Namespace>),
    Class(Box<StorageClass>),
    StatefulSet(Box<StatefulSet>),
    Owner(Box<Owner>),
    Policy(Box<Policy>),
}
