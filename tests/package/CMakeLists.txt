twill_add_test(version_test SOURCES version_test.cpp)
target_compile_definitions(version_test PRIVATE PACKAGE_VERSION="${PROJECT_VERSION}")
