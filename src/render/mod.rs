//! All text for people and models.

pub mod prompt;
