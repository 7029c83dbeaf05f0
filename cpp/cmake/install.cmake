# Installs the C++ library, for find_package(perpend).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/perpend)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/perpendConfigVersion.cmake
  COMPATIBILITY SameMajorVersion)
install(TARGETS perpend EXPORT perpendTargets)
install(EXPORT perpendTargets NAMESPACE perpend:: DESTINATION ${config_dir})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/cpp/include/ DESTINATION include)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/perpendConfig.cmake
              ${PROJECT_BINARY_DIR}/perpendConfigVersion.cmake
        DESTINATION ${config_dir})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/NOTICE TYPE DOC)
