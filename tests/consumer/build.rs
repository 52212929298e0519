fn main() -> Result<(), hip_build::Error> {
    hip_build::compile("src/norm.hip")
}
