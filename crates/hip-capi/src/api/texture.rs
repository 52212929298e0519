//! Programs register their texture and surface references before `main`, used or not. Nothing is
//! kept, since the functions that would bind them are not supported.

#[unsafe(no_mangle)]
extern "C" fn __hipRegisterTexture() {}

#[unsafe(no_mangle)]
extern "C" fn __hipRegisterSurface() {}
