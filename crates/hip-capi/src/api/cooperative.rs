//! Cooperative and multi-device launches.
