//! Which session and which Pi `pbb` speaks for. pi-lane's variables win over our own.

use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub session_id: String,
    pub session_key: String,
    pub session_file: String,
    pub instance_id: String,
    pub lane: String,
    root: String,
    lane_root: String,
    default_scope: &'static str,
    has_lane_env: bool,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Identity {
    pub fn from_environment() -> Self {
        let lane = |name: &str| variable(&format!("PI_LANE_{name}"));
        let either = |name: &str| lane(name).or_else(|| variable(&format!("PBB_{name}"))).unwrap_or_default();
        Self {
            session_id: either("SESSION_ID"),
            session_key: either("SESSION_KEY"),
            session_file: either("SESSION_FILE"),
            instance_id: either("INSTANCE_ID"),
            lane: lane("CURRENT_LANE").or_else(|| variable("PBB_LANE")).unwrap_or_default(),
            root: variable("PBB_ROOT").unwrap_or_default(),
            lane_root: lane("ROOT").unwrap_or_default(),
            default_scope: "current-instance",
            has_lane_env: lane("SESSION_KEY").and(lane("INSTANCE_ID")).is_some(),
        }
    }

    pub fn is_known(&self) -> bool {
        !self.session_key.is_empty() && !self.instance_id.is_empty()
    }
}
