fn main() -> Result<(), hip_build::Error> {
    hip_build::compile("src/bert.hip")
}
