//! Which policies cannot be judged for a claim whose Namespace is known only by name.

use crate::model::{Claim, NAMESPACE_NAME_LABEL, Policy, StringMap};
use crate::planner::Planner;

/// Whether the Namespace's labels or annotations could change what `policy` does to `claim`.
pub fn needs_namespace(planner: &Planner, policy: &Policy, claim: &Claim) -> bool {
    let Some(selects) = &policy.selects else {
        return false;
    };
    let known = StringMap::from([(NAMESPACE_NAME_LABEL, &*claim.id.namespace)]);
    let (by_name, by_label): (Vec<_>, Vec<_>) = selects
        .namespaces
        .iter()
        .partition(|term| term.key == NAMESPACE_NAME_LABEL);
    if policy.applies_to(claim, None) == Some(false)
        || !by_name.iter().all(|term| term.holds(&known))
    {
        return false;
    }
    let mut values = policy
        .tag_lists()
        .into_iter()
        .flat_map(|(_, entries)| entries.values())
        .flatten();
    !by_label.is_empty() || values.any(|value| planner.templates().reads_namespace(value))
}
