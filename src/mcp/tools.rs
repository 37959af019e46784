//! The tools that the server offers.

use std::sync::Arc;

use anyhow::{Context, Result};

use rmcp::model::{JsonObject, Tool as Description, ToolAnnotations};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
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
    Description::new(T::NAME, T::DESCRIPTION, schema::<T>())
        .with_raw_output_schema(schema::<Reply>())
        .with_annotations(annotations)
}

/// Some providers refuse a list of types, and some validators the formats of Rust's numbers.
fn schema<T: JsonSchema>() -> Arc<JsonObject> {
    let simplify = |schema: &mut Schema| {
        schema.remove("format");
        schema.remove("title");
        if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
            schema.insert("type".to_owned(), kind);
        }
    };
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.meta_schema = None)
        .with_transform(RecursiveTransform(simplify));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    // OpenAI's API wants them even where there are none.
    schema.ensure_object().entry("properties").or_insert_with(|| JsonObject::new().into());
    Arc::new(std::mem::take(schema.ensure_object()))
}
