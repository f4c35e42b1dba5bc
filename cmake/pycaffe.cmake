# pycaffe, and Python layers under the `caffe` command.
set(binding ${PROJECT_SOURCE_DIR}/python/binding)
file(GLOB binding_sources CONFIGURE_DEPENDS ${binding}/*.cpp)
Python_add_library(_caffe MODULE WITH_SOABI ${binding_sources})
set_target_properties(_caffe PROPERTIES UNITY_BUILD ON)
target_link_libraries(_caffe PRIVATE plugin_settings)

Python_add_library(_command MODULE WITH_SOABI ${binding}/command/in_python.cpp ${tree}/tools/caffe.cpp)
target_compile_definitions(_command PRIVATE main=CaffeMain)
target_compile_options(_command PRIVATE -w -O1)

foreach(module _caffe _command)
  target_link_libraries(${module} PRIVATE caffe pybind11::headers)
  # pybind11 would like its users' symbols hidden, which would give each a copy of Caffe's registries.
  target_compile_options(${module} PRIVATE -Wno-attributes)
  set_target_properties(${module} PROPERTIES INSTALL_RPATH "$ORIGIN;${nvidia_library_folders}")
endforeach()
target_sources(caffe_cli PRIVATE ${binding}/command/start_python.cpp)
target_compile_definitions(caffe_cli PRIVATE
  DCN_PYTHON="python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}")

install(TARGETS _caffe _command LIBRARY DESTINATION caffe)
install(DIRECTORY ${tree}/python/caffe DESTINATION .
        FILES_MATCHING PATTERN *.py PATTERN *.npy PATTERN test EXCLUDE PATTERN proto EXCLUDE)
install(FILES ${proto}/__init__.py ${proto}/caffe_pb2.py DESTINATION caffe/proto)
