//! Misuse that must not compile. `TRYBUILD=overwrite` refreshes the expected messages.

#[test]
fn misuse_fails_to_compile() {
    trybuild::TestCases::new().compile_fail("compile_fail/*.rs");
}
