-- What the scripts share, but for the lock script's short paths.

local call, pcall_, find = redis.call, redis.pcall, string.find

-- stemOf begins the names of a key's side keys and channels. It goes by the key
-- as it arrives here, which a client's hook may have changed, so that all who
-- share a key share the rest.
local function stemOf(key)
  return key .. (find(key, '{', 1, true) and '{' or '{' .. key) .. '}:redlatch:'
end
