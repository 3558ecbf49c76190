//! The reads of AWS Backup and Data Lifecycle Manager, and STS's answer to who is calling.

use http::request::Parts;
use serde_json::{Value, json};

use super::account::Account;
use super::call::{Call, Service};
use super::rules::{Refusal, json_page, page};
use super::{ACCOUNT_ID, FakeAws, gateway};

/// Far fewer than AWS gives, so that a client has to follow the pages.
const PAGE_SIZE: usize = 2;

impl FakeAws {
    /// Adds a selection, in AWS's JSON, to the plan of this name.
    pub fn add_backup_selection(&self, plan: &str, selection: Value) {
        self.account()
            .backup_plans
            .entry(plan.to_owned())
            .or_default()
            .push(selection);
    }

    pub fn add_backup_plan_by_tag(&self, plan: &str, key: &str, value: &str) {
        let tag =
            json!({"ConditionType": "STRINGEQUALS", "ConditionKey": key, "ConditionValue": value});
        self.add_backup_selection(plan, json!({"ListOfTags": [tag]}));
    }

    pub fn add_lifecycle_policy(&self, id: &str, details: Value) {
        self.account()
            .lifecycle_policies
            .insert(id.to_owned(), details);
    }

    pub fn date_snapshot(&self, id: &str, time: &str) {
        self.account()
            .snapshot_times
            .insert(id.to_owned(), time.to_owned());
    }
}

pub(super) struct Request {
    path: Vec<String>,
    token: Option<String>,
}

impl Request {
    pub fn decode(head: &Parts) -> Self {
        let mut query =
            url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        Self {
            path: head
                .uri
                .path()
                .trim_matches('/')
                .split('/')
                .map(|segment| segment.replace("%2F", "/"))
                .collect(),
            token: query
                .find(|(name, _)| name == "nextToken")
                .map(|(_, token)| token.into_owned()),
        }
    }

    fn segments(&self) -> Vec<&str> {
        self.path.iter().map(String::as_str).collect()
    }

    fn page(&self, field: &str, items: Vec<Value>) -> Result<Value, Refusal> {
        let (items, next) = page(Service::Backup, items, self.token.as_deref(), PAGE_SIZE)?;
        Ok(json_page(field, items, next))
    }
}

impl gateway::Request for Request {
    fn call(&self) -> Call {
        match self.segments()[..] {
            ["policies"] => Call::new(Service::Dlm, "GetLifecyclePolicies"),
            ["policies", _] => Call::new(Service::Dlm, "GetLifecyclePolicy"),
            ["account-settings"] => Call::new(Service::Backup, "DescribeRegionSettings"),
            ["backup", "plans"] => Call::new(Service::Backup, "ListBackupPlans"),
            ["backup", "plans", _, "selections"] => {
                Call::new(Service::Backup, "ListBackupSelections")
            }
            _ => Call::new(Service::Backup, "GetBackupSelection"),
        }
    }

    fn execute(&self, _: &Call, account: &mut Account) -> Result<String, Refusal> {
        let absent = || Refusal::new(404, "ResourceNotFoundException", "There is no such thing.");
        let (plans, policies) = (&account.backup_plans, &account.lifecycle_policies);
        let answer = match self.segments()[..] {
            ["policies"] => {
                json!({"Policies": policies.keys().map(|id| json!({"PolicyId": id})).collect::<Vec<_>>()})
            }
            ["policies", id] => {
                let details = policies.get(id).ok_or_else(absent)?;
                json!({"Policy": {"PolicyId": id, "DefaultPolicy": details.get("Exclusions").is_some(), "PolicyDetails": details}})
            }
            ["account-settings"] => {
                json!({"ResourceTypeOptInPreference": {"EBS": true, "EFS": true, "FSx": true}})
            }
            ["backup", "plans"] => self.page(
                "BackupPlansList",
                plans
                    .keys()
                    .map(|name| json!({"BackupPlanId": name, "BackupPlanName": name}))
                    .collect(),
            )?,
            ["backup", "plans", plan, "selections"] => {
                let numbers = 0..plans.get(plan).ok_or_else(absent)?.len();
                self.page(
                    "BackupSelectionsList",
                    numbers
                        .map(|number| json!({"SelectionId": number.to_string()}))
                        .collect(),
                )?
            }
            ["backup", "plans", plan, "selections", number] => {
                let selection = plans
                    .get(plan)
                    .and_then(|selections| selections.get(number.parse::<usize>().ok()?));
                json!({"BackupSelection": selection.ok_or_else(absent)?})
            }
            _ => return Err(absent()),
        };
        Ok(answer.to_string())
    }
}

pub(super) struct IdentityRequest;

impl gateway::Request for IdentityRequest {
    fn call(&self) -> Call {
        Call::new(Service::Sts, "GetCallerIdentity")
    }

    fn execute(&self, _: &Call, _: &mut Account) -> Result<String, Refusal> {
        let result = format!(
            "<GetCallerIdentityResult><Account>{ACCOUNT_ID}</Account></GetCallerIdentityResult>"
        );
        Ok(format!(
            "<GetCallerIdentityResponse>{result}</GetCallerIdentityResponse>"
        ))
    }
}
