//! The tools that the server offers.

use anyhow::{Context, Result};
use rmcp::handler::server::common::{schema_for_input, schema_for_output};
use rmcp::model::{JsonObject, Tool as Description, ToolAnnotations};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::call::Call;
use super::reply::Reply;
use super::{jobs, start};

/// A tool is the type of its arguments.
pub trait Tool: DeserializeOwned + JsonSchema + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    const EFFECT: Effect;

    fn run(self, call: &Call) -> Result<Reply>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Reads,
    Waits,
    Stops,
    Delegates,
    RunsCommands,
}

pub struct Offer {
    pub name: &'static str,
    pub effect: Effect,
    pub describe: fn() -> Description,
    pub run: fn(JsonObject, &Call) -> Result<Reply>,
}

const OFFERS: &[Offer] = &[
    offer::<start::TaskBg>(),
    offer::<jobs::List>(),
    offer::<jobs::Output>(),
    offer::<jobs::Wait>(),
    offer::<jobs::Stop>(),
    offer::<start::Shell>(),
];

pub fn offers(has_shell: bool) -> impl Iterator<Item = &'static Offer> {
    OFFERS.iter().filter(move |offer| has_shell || offer.effect != Effect::RunsCommands)
}

const fn offer<T: Tool>() -> Offer {
    Offer { name: T::NAME, effect: T::EFFECT, describe: describe::<T>, run: run::<T> }
}

fn run<T: Tool>(arguments: JsonObject, call: &Call) -> Result<Reply> {
    let arguments = serde_path_to_error::deserialize(serde_json::Value::from(arguments));
    T::run(arguments.with_context(|| format!("bad arguments for {}", T::NAME))?, call)
}

fn describe<T: Tool>() -> Description {
    let is_reading = matches!(T::EFFECT, Effect::Reads | Effect::Waits);
    let starts_work = matches!(T::EFFECT, Effect::Delegates | Effect::RunsCommands);
    let annotations = ToolAnnotations::new()
        .read_only(is_reading)
        .destructive(!is_reading)
        .idempotent(!starts_work)
        .open_world(starts_work);
    // This fails only for arguments that are not a struct.
    Description::new(T::NAME, T::DESCRIPTION, schema_for_input::<T>().unwrap_or_default())
        .with_raw_output_schema(schema_for_output::<Reply>())
        .with_annotations(annotations)
}
