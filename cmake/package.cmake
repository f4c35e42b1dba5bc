# Caffe's headers and a CMake package, beside the library, for programs in C++.
get_target_property(definitions caffe_settings INTERFACE_COMPILE_DEFINITIONS)
get_target_property(folders caffe_settings INTERFACE_INCLUDE_DIRECTORIES)
list(REMOVE_ITEM folders ${tree}/include ${generated})
list(APPEND folders ${Boost_INCLUDE_DIRS} ${HDF5_INCLUDE_DIRS} ${Protobuf_INCLUDE_DIRS}
     ${libglog_INCLUDE_DIRS})
list(APPEND definitions ${libglog_CFLAGS_OTHER})
list(TRANSFORM definitions REPLACE "^-D" "")
set(libraries ${libglog_LINK_LIBRARIES} ${gflags_LINK_LIBRARIES} ${Protobuf_LIBRARY})
configure_file(cmake/CaffeConfig.cmake.in CaffeConfig.cmake @ONLY)

install(FILES ${PROJECT_BINARY_DIR}/CaffeConfig.cmake DESTINATION caffe/cmake)
install(DIRECTORY ${tree}/include DESTINATION caffe PATTERN test EXCLUDE)
install(FILES ${proto}/caffe.pb.h DESTINATION caffe/include/caffe/proto)
