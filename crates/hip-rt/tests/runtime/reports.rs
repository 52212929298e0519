//! Failures that users of AMD's runtime have reported.
