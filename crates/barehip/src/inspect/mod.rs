//! `barehip inspect`.
