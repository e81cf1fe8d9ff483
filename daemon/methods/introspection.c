/* org.varlink.service, which every Varlink service has. */
#include "daemon/methods/methods.h"

struct info_reply {
    const char *vendor;
    const char *product;
    const char *version;
    const char *url;
    string_list interfaces;
};

struct description_request {
    const char *interface;
};

struct description_reply {
    const char *description;
};

#define THIS struct info_reply
static CODEC_TYPE(info_reply_type, FIELD(vendor), FIELD(product), FIELD(version), FIELD(url),
                  FIELD(interfaces));
#undef THIS

#define THIS struct description_request
static CODEC_TYPE(description_request_type, FIELD(interface));
#undef THIS

#define THIS struct description_reply
static CODEC_TYPE(description_reply_type, FIELD(description));
#undef THIS

const struct method method_get_info = {"org.varlink.service.GetInfo", &empty_type,
                                       &info_reply_type};
const struct method method_get_interface_description = {
    "org.varlink.service.GetInterfaceDescription", &description_request_type,
    &description_reply_type};

static const char *interfaces[] = {"io.gpumem", "org.varlink.service"};

static const char own_description[] = {
#embed "../../proto/io.gpumem.varlink" suffix(, '\0')
};

static const char *const descriptions[] = {
    own_description,
    "interface org.varlink.service\n"
    "method GetInfo() -> (vendor: string, product: string, version: string, url: string, "
    "interfaces: []string)\n"
    "method GetInterfaceDescription(interface: string) -> (description: string)\n"
    "error InterfaceNotFound (interface: string)\n"
    "error MethodNotFound (method: string)\n"
    "error MethodNotImplemented (method: string)\n"
    "error InvalidParameter (parameter: string)\n"
    "error PermissionDenied ()\n"
    "error ExpectedMore ()\n",
};

bool handle_get_info(struct service *, struct call *call, struct fault *)
{
    call_reply(call, &(struct info_reply){PACKAGE_NAME,
                                          "gpumemd",
                                          PACKAGE_VERSION,
                                          "man:gpumemd(8)",
                                          {interfaces, COUNT_OF(interfaces)}});
    return true;
}

bool handle_get_interface_description(struct service *, struct call *call, struct fault *fault)
{
    const struct description_request *request = call->request;

    for (size_t i = 0; i < COUNT_OF(interfaces); i++)
        if (same_text(request->interface, interfaces[i])) {
            call_reply(call, &(struct description_reply){descriptions[i]});
            return true;
        }
    return fail_about(fault, FAULT_INTERFACE_NOT_FOUND, request->interface);
}
