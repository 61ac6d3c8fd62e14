#define BOOST_TEST_MODULE tensact
#include <boost/test/unit_test.hpp>
