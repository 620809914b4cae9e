target_sources(twill PRIVATE drive.cpp foreign.cpp group.cpp scope.cpp)
