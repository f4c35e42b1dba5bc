# The `caffe` command, and the tools that Caffe's tutorials use.
set(site_packages lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages)

function(add_tool target name)
  add_executable(${target} ${tree}/tools/${name}.cpp ${ARGN})
  target_link_libraries(${target} PRIVATE caffe)
  target_compile_options(${target} PRIVATE -w -O1)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY bin
                        INSTALL_RPATH "$ORIGIN/../${site_packages}/caffe;${nvidia_library_folders}")
  install(TARGETS ${target} RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
endfunction()

add_tool(caffe_cli caffe)
add_library(report_errors OBJECT python/binding/command/report_errors.cpp)
foreach(name compute_image_mean convert_imageset extract_features upgrade_net_proto_binary
             upgrade_net_proto_text upgrade_solver_proto_text)
  add_tool(${name} ${name} $<TARGET_OBJECTS:report_errors>)
endforeach()

# pyproject.toml makes commands of these.
install(FILES ${proto}/__init__.py ${tree}/python/draw_net.py ${tree}/tools/extra/extract_seconds.py
              ${tree}/tools/extra/parse_log.py ${tree}/tools/extra/summarize.py
        DESTINATION caffe/tools OPTIONAL)
